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

}  // namespace bench::gpu
