#pragma once

#include "gpu_arguments.h"

namespace bench::gpu {

struct Bf16 {
  unsigned short bits;
};
struct Half {
  unsigned short bits;
};

template <class A, class B>
inline constexpr bool kSame = false;
template <class A>
inline constexpr bool kSame<A, A> = true;

__device__ inline float widen(float value) { return value; }
__device__ inline float widen(Bf16 value) { return __uint_as_float(static_cast<unsigned>(value.bits) << 16); }

/// Rounds to nearest, and ties to even.
__device__ inline unsigned bf16_bits(float value) {
  const unsigned bits = __float_as_uint(value);
  return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

template <int kMantissa>
inline constexpr float kLargestFp8 = kMantissa == kE4m3 ? 448 : 57344;

/// Rounds in the same way, and stops at the largest finite value.
template <int kMantissa>
__device__ inline unsigned fp8_bits(float value) {
  constexpr unsigned kBias = kMantissa == kE4m3 ? 7 : 15;
  constexpr unsigned kDropped = 23 - kMantissa;
  if (value != value) return 0x7f;
  const unsigned sign = __float_as_uint(value) >> 24 & 0x80;
  const float size = fminf(fabsf(value), kLargestFp8<kMantissa>);
  if (size * (1 << (kBias - 1)) < 1)
    return sign | static_cast<unsigned>(rintf(size * (1 << (kBias - 1 + kMantissa))));
  const unsigned bits = __float_as_uint(size) - ((127 - kBias) << 23);
  return sign | (bits + (1 << (kDropped - 1)) - 1 + (bits >> kDropped & 1)) >> kDropped;
}

}  // namespace bench::gpu
