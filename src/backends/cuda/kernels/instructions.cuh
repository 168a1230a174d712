// All that needs PTX. The tests' host shim has its own of each. No CUDA header is used, since a user's
// machine may have none.
#pragma once

namespace bench::gpu {

__device__ inline unsigned char* shared_memory() {
  extern __shared__ __align__(16) unsigned char memory[];
  return memory;
}

__device__ inline void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// Two values in a word, rounded to nearest, with the first in its low half.
__device__ inline unsigned round_pair(Half /*type*/, float low, float high) {
  unsigned word;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
#else
  asm("{.reg .f16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b};}"
      : "=r"(word)
      : "f"(low), "f"(high));
#endif
  return word;
}

__device__ inline unsigned round_pair(Bf16 /*type*/, float low, float high) {
#if __CUDA_ARCH__ >= 800
  unsigned word;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
  return word;
#else
  return bf16_bits(low) | bf16_bits(high) << 16;
#endif
}

/// The same in the two low bytes, stopping at the largest finite value.
template <int kMantissa>
__device__ inline unsigned round_fp8_pair(float low, float high) {
#if __CUDA_ARCH__ >= 890
  unsigned short pair;
  if constexpr (kMantissa == kE4m3) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(pair) : "f"(low), "f"(high));
  } else {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %2, %1;" : "=h"(pair) : "f"(low), "f"(high));
  }
  return pair;
#else
  return fp8_bits<kMantissa>(low) | fp8_bits<kMantissa>(high) << 8;
#endif
}

__device__ inline float widen(Half value) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
}

template <class T>
constexpr bool kOnTensorCores = sizeof(T) == 2 && __CUDA_ARCH__ >= (kSame<T, Half> ? 750 : 800);

/// A warp loads four 8 x 8 matrices of 16-bit values from shared memory. Lane i names row i % 8 of matrix i /
/// 8, and gets from each the two values at row i / 4 and column 2 (i % 4), or from its transpose.
template <bool kTransposed>
__device__ inline void load_matrices(unsigned (&words)[4], const void* row) {
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(row));
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(address)
                 : "memory");
  }
}

/// A warp adds a 16 x 16 matrix times a 16 x 8 one to its sums, in the fragments of PTX's mma.m16n8k16.
template <class T>
__device__ inline void multiply_fragments(float (&sums)[4], const unsigned (&a)[4], unsigned b0,
                                          unsigned b1) {
#define BENCH_SUMS "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
#define BENCH_MMA(type)                                                      \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : BENCH_SUMS                                                           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (kSame<T, Bf16>) {
    BENCH_MMA("bf16");
  } else if constexpr (__CUDA_ARCH__ >= 800) {
    BENCH_MMA("f16");
  } else {  // Turing's is half as deep
    for (int half = 0; half < 2; ++half) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, "
          "%3};"
          : BENCH_SUMS
          : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half == 0 ? b0 : b1));
    }
  }
}

}  // namespace bench::gpu
