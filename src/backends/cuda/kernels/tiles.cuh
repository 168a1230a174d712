// A warp's product of matrices in shared memory: on tensor cores where the type has them, else by plain sums.
#pragma once

#include "packs.cuh"

namespace bench::gpu {

/// 16 rows and 8 kFragments columns of float32, spread over a warp as mma.m16n8k16 has them.
template <int kFragments>
struct Tile {
  float sums[kFragments][4];

  /// Calls use(row, column, first, second) for each of this lane's pairs of neighbours.
  template <class Use>
  __device__ void for_pairs(Use use) {
    const int lane = threadIdx.x % kWarp;
#pragma unroll
    for (int n = 0; n < kFragments; ++n) {
      use(lane / 4, 8 * n + 2 * (lane % 4), sums[n][0], sums[n][1]);
      use(lane / 4 + 8, 8 * n + 2 * (lane % 4), sums[n][2], sums[n][3]);
    }
  }

  /// Adds a times b, over a `depth` that is a multiple of 16. Each matrix has the depth along its rows, or if
  /// it is kDown, down its columns.
  template <int kPitch, bool kADown, bool kBDown, class T>
  __device__ void add_product(const T* a, const T* b, int depth) {
    if constexpr (kOnTensorCores<T>) {
      // The two orders in which lanes name the rows of a 16 x 16 square's quarters.
      const int lane = threadIdx.x % kWarp;
      const int down_first = lane % 16 * kPitch + lane / 16 * 8;
      const int across_first = (lane % 8 + lane / 16 * 8) * kPitch + lane / 8 % 2 * 8;
#pragma unroll 4
      for (int k = 0; k < depth; k += 16) {
        unsigned left[4];
        load_matrices<kADown>(left, a + (kADown ? k * kPitch + across_first : k + down_first));
#pragma unroll
        for (int n = 0; n < kFragments; n += 2) {
          unsigned right[4];
          load_matrices<kBDown>(
              right, b + (kBDown ? k * kPitch + 8 * n + down_first : 8 * n * kPitch + k + across_first));
          multiply_fragments<T>(sums[n], left, right[0], right[1]);
          multiply_fragments<T>(sums[n + 1], left, right[2], right[3]);
        }
      }
    } else {
#pragma unroll 2
      for (int k = 0; k < depth; ++k) {
        for_pairs([&](int row, int column, float& first, float& second) {
          const float left = widen(a[kADown ? k * kPitch + row : row * kPitch + k]);
          first += left * widen(b[kBDown ? k * kPitch + column : column * kPitch + k]);
          second += left * widen(b[kBDown ? k * kPitch + column + 1 : (column + 1) * kPitch + k]);
        });
      }
    }
  }

  /// The whole warp may read the rows afterwards, and may have been reading them before.
  template <int kPitch, class T>
  __device__ void save(T* rows) {
    __syncwarp();
    for_pairs([&](int row, int column, float first, float second) {
      if constexpr (kSame<T, float>) {
        *reinterpret_cast<float2*>(rows + row * kPitch + column) = {first, second};
      } else {
        *reinterpret_cast<unsigned*>(rows + row * kPitch + column) = round_pair(T(), first, second);
      }
    });
    __syncwarp();
  }
};

template <class T>
__device__ inline float2 load_pair(const T* from) {
  if constexpr (kSame<T, float>) {
    return *reinterpret_cast<const float2*>(from);
  } else {
    const unsigned word = *reinterpret_cast<const unsigned*>(from);
    return {widen(T{static_cast<unsigned short>(word)}), widen(T{static_cast<unsigned short>(word >> 16)})};
  }
}

}  // namespace bench::gpu
