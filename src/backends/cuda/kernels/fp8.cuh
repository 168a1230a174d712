// Casting to fp8 with one scale for a tensor.
#pragma once

#include "amax.cuh"

namespace bench::gpu {

/// For a tensor that none of our kernels wrote.
template <class T>
__global__ void __launch_bounds__(256, 3) find_amax(const Amax a) {
  Largest<T> largest;
  fetch_and_use<4>(
      thread_in_grid() * kPack, a.count, static_cast<Index>(gridDim.x) * blockDim.x * kPack,
      [&](Index at, bool /*exists*/) { return load<T>(a.x, at, pack_count(a.count - at)); },
      [&](Index /*at*/, const Pack<T>& x) { largest.see(x); });
  largest.report(a.amax);
}

/// Products want both layouts, and one reading gives them. A thread has 8 x 8 values in its registers, and a
/// warp 64 rows of 32, so that each layout is written in whole sectors of 32 bytes.
template <class T, int kMantissa>
__global__ void __launch_bounds__(256, 2) cast_fp8(const CastFp8 a) {
  const int lane = threadIdx.x % kWarp;
  const int warp = threadIdx.x / kWarp;
  const unsigned across = (a.shape.columns + kFp8Tile - 1) / kFp8Tile;
  const Index top = static_cast<Index>(blockIdx.x / across) * kFp8Tile + (warp / 4 * 8 + lane / 4) * kPack;
  const Index left = static_cast<Index>(blockIdx.x % across) * kFp8Tile + (warp % 4 * 4 + lane % 4) * kPack;
  const bool inside = left < a.shape.columns;
  Pack<T> x[kPack];
  for_pack([&](int row) {
    x[row] =
        load<T>(a.x, (top + row) * a.shape.columns + left, inside && top + row < a.shape.rows ? kPack : 0);
  });
  const float scale = kLargestFp8<kMantissa> / fmaxf(warp_maximum(a.amax[lane * kAmaxStride]), 1e-12F);
  if (thread_in_grid() == 0) *a.inverse_scale = 1 / scale;
  if (!inside) return;

  const auto write = [&](unsigned char* to, auto value) {
    const auto word = [&](int i) {
      return round_fp8_pair<kMantissa>(scale * value(i), scale * value(i + 1)) |
             round_fp8_pair<kMantissa>(scale * value(i + 2), scale * value(i + 3)) << 16;
    };
    *reinterpret_cast<uint2*>(to) = {word(0), word(4)};
  };
  for_pack([&](int row) {
    if (a.plain != nullptr && top + row < a.shape.rows)
      write(a.plain + (top + row) * a.shape.columns + left, [&](int i) { return x[row][i]; });
  });
  if (a.transposed == nullptr || top >= a.pitch) return;
  for_pack([&](int column) {
    write(a.transposed + (left + column) * a.pitch + top, [&](int i) { return x[i][column]; });
  });
}

}  // namespace bench::gpu
