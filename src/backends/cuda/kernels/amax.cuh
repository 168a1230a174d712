// The largest magnitude of a tensor, from which its scale in fp8 follows.
#pragma once

#include "packs.cuh"

namespace bench::gpu {

__device__ inline float warp_maximum(float value) {
#pragma unroll
  for (int apart = kWarp / 2; apart > 0; apart /= 2) value = fmaxf(value, __shfl_xor_sync(~0U, value, apart));
  return value;
}

/// One of an amax's floats in each 32 bytes is used.
constexpr int kAmaxStride = kAmaxFloats / kWarp;

/// Of what a thread has written as T.
template <class T>
struct Largest {
  float size = 0;

  /// Values that do not exist must be zeros.
  template <class Values>
  __device__ void see(const Values& values) {
    for_pack([&](int i) { size = fmaxf(size, fabsf(values[i])); });
  }
  /// Whole warps call it. The bits of positive numbers are ordered as they are.
  __device__ void report(float* amax) const {
    if (amax == nullptr) return;
    const float largest = rounded<T>(warp_maximum(size));
    float* own = amax + (blockIdx.x + blockIdx.y) % kWarp * kAmaxStride;
    if (threadIdx.x % kWarp == 0) atomicMax(reinterpret_cast<unsigned*>(own), __float_as_uint(largest));
  }
};

}  // namespace bench::gpu
