#pragma once

#include <array>
#include <cstdint>

namespace bench::kernels {

/// The six two-sided transforms of F(4x4, 3x3). Each backward one is the transpose of its forward one.
enum class Transform {
  input,           // 6x6 pixels to 6x6 frequencies
  filter,          // 3x3 weights to 6x6 frequencies
  output,          // 6x6 frequencies to 4x4 pixels
  input_backward,  // adds to its 6x6 pixels, since input tiles overlap
  filter_backward,
  output_backward,
};

/// Where each element of a tile is, row by row. Every element is a run of channels.
struct Tile {
  std::array<const float*, 36> from;
  std::array<float*, 36> to;
};

/// `channels` is a multiple of kChannelMultiple.
void transform_tile(Transform transform, const Tile& tile, int64_t channels);

}  // namespace bench::kernels
