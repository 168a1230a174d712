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
  /// The bits of positive numbers are ordered as they are.
  __device__ void report(float* amax) const {
    if (amax == nullptr) return;
    float* own = amax + (blockIdx.x + blockIdx.y + threadIdx.x) % kWarp * kAmaxStride;
    atomicMax(reinterpret_cast<unsigned*>(own), __float_as_uint(rounded<T>(size)));
  }
  /// For a kernel with a thread for each pack, in whole warps.
  __device__ void report_by_warp(float* amax) {
    if (amax == nullptr) return;
    size = warp_maximum(size);
    if (threadIdx.x % kWarp == 0) report(amax);
  }
};

}  // namespace bench::gpu
