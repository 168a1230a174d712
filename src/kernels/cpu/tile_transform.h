#pragma once

#include <array>
#include <cstdint>

namespace bench::kernels {

/// The two-sided transforms of F(4x4, 3x3). Each backward one is the transpose of its forward one.
enum class Transform {
  input,            // 6x6 pixels to 6x6 frequencies
  filter,           // 3x3 weights to 6x6 frequencies
  output,           // 6x6 frequencies to 4x4 pixels
  filter_backward,  // 6x6 frequencies to 3x3 weights
  output_backward,  // 4x4 pixels to 6x6 frequencies
};

/// Where each element of a tile is, row by row. Every element is a run of channels.
struct Tile {
  std::array<float*, 36> pixels;  // or weights
  float* frequencies;
  int64_t plane_stride;
  int64_t ahead;  // from these pixels to those that are prefetched
};

/// `channels` is a multiple of kChannelMultiple.
void transform_tile(Transform transform, const Tile& tile, int64_t channels);

}  // namespace bench::kernels
