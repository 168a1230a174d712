#pragma once

#include <array>
#include <cstdint>

namespace bench::kernels {

/// How one axis of a tile with four outputs is computed: each frequency of the input is multiplied by one of
/// the filter's six, and added to one of the sums that the outputs are made of. The first sum reaches only
/// the first output, and the last only the last.
struct Scheme {
  int64_t stride;
  int64_t frequencies;  // as many as the input's pixels
  int64_t sums;
  std::array<int, 9> filter_of, sum_of;
};

inline constexpr int64_t kFilterFrequencies = 6;
/// F(4, 3).
inline constexpr Scheme kStride1{1, 6, 6, {0, 1, 2, 3, 4, 5}, {0, 1, 2, 3, 4, 5}};
/// F(4, 2) of the even pixels with the outer weights, and four products of the odd ones with the middle
/// weight.
inline constexpr Scheme kStride2{2, 9, 5, {0, 1, 2, 3, 4, 5, 5, 5, 5}, {0, 1, 2, 3, 4, 0, 1, 2, 4}};

/// A scheme's transforms, along both axes. Each backward one is the transpose of its forward one.
enum class Transform {
  input,   // pixels to frequencies
  filter,  // 3x3 weights to frequencies
  output,  // sums to 4x4 pixels
  filter_backward,
  output_backward,
  input_backward,  // at stride 2. It adds to the first row and column, which the tiles before have written
};

/// Where each element of a tile is. Every element is a run of channels.
struct Tile {
  std::array<float*, 81> pixels;   // or weights, row by row
  float* frequencies;              // or sums
  std::array<int64_t, 81> planes;  // from there to each, column by column
  int64_t ahead;                   // from these pixels to those that are prefetched
};

/// `channels` is a multiple of kChannelMultiple.
void transform_tile(const Scheme& scheme, Transform transform, const Tile& tile, int64_t channels);

}  // namespace bench::kernels
