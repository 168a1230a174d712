// What CUDA gives device code, and instructions.cuh, for the host.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

namespace bench::shim {

void expect_aligned(const void* address, size_t bytes);

/// A GPU stops at a vector's misaligned load or store, which neither x86 nor UBSan minds.
template <size_t kBytes>
struct AlignmentCheck {
  AlignmentCheck() = default;
  AlignmentCheck(const AlignmentCheck& from) { expect_aligned(&from, kBytes); }
  AlignmentCheck& operator=(const AlignmentCheck& from) {  // NOLINT(bugprone-unhandled-self-assignment)
    expect_aligned(&from, kBytes);
    expect_aligned(this, kBytes);
    return *this;
  }
};

}  // namespace bench::shim

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): these are CUDA's names
#define __device__
#define __global__
#define __launch_bounds__(...)
#define __expf std::exp  // the C library declares that name

struct alignas(16) uint4 {
  unsigned x, y, z, w;
  [[no_unique_address]] bench::shim::AlignmentCheck<16> check = {};
};
struct alignas(16) float4 {
  float x, y, z, w;
  [[no_unique_address]] bench::shim::AlignmentCheck<16> check = {};
};
struct alignas(8) float2 {
  float x, y;
  [[no_unique_address]] bench::shim::AlignmentCheck<8> check = {};
};
struct alignas(8) uint2 {
  unsigned x, y;
  [[no_unique_address]] bench::shim::AlignmentCheck<8> check = {};
};
static_assert(sizeof(uint4) == 16 && sizeof(float2) == 8);
struct dim2 {
  unsigned x, y;
};
inline dim2 threadIdx, blockIdx, blockDim, gridDim;

void __syncthreads();
void __syncwarp();

namespace bench::shim {

using Offer = std::array<unsigned, 6>;
/// Each lane of a whole warp gives one, and gets all of them, which last until its next call.
const std::array<Offer, 32>& exchange(const Offer& own);
unsigned char* shared_memory();
/// Throws unless those bytes are in shared memory.
void expect_shared(const void* address, size_t bytes);

inline unsigned lane() { return (threadIdx.y * blockDim.x + threadIdx.x) % 32; }

}  // namespace bench::shim

inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __fdividef(float above, float below) { return above / below; }
inline float rsqrtf(float value) { return 1 / std::sqrt(value); }
inline void atomicAdd(float* sum, float value) { *sum += value; }
inline void atomicMax(unsigned* most, unsigned value) { *most = std::max(*most, value); }
inline unsigned atomicInc(unsigned* count, unsigned last) {
  return std::exchange(*count, *count >= last ? 0 : *count + 1);
}
inline void __threadfence() {}
inline float4 __ldcg(const float4* from) { return *from; }
inline void __stcs(uint4* to, const uint4& value) { *to = value; }
inline float __shfl_xor_sync(unsigned /*mask*/, float value, int apart) {
  return __uint_as_float(bench::shim::exchange({__float_as_uint(value)})[bench::shim::lane() ^ apart][0]);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

#include "types.cuh"

namespace bench::gpu {

using shim::shared_memory;

inline void prefetch(const void* address) { static_cast<void>(*static_cast<const volatile char*>(address)); }

inline float widen(Half value) {
  const unsigned sign = (value.bits & 0x8000U) << 16U;
  const unsigned rest = (value.bits & 0x7fffU) << 13U;
  if (rest >= 0x7c00U << 13U) return __uint_as_float(sign | 0x7f800000U | rest);
  return __uint_as_float(sign | rest) * 0x1p112F;
}

inline unsigned half_bits(float value) {
  const unsigned sign = __float_as_uint(value) >> 16U & 0x8000U;
  const float size = std::abs(value);
  if (!(size < 65520)) return sign | (std::isnan(size) ? 0x7e00U : 0x7c00U);
  if (size < 0x1p-14F) return sign | static_cast<unsigned>(std::lrint(size * 0x1p24F));
  const unsigned bits = __float_as_uint(size) - (112U << 23U);
  return sign | (bits + 0xfffU + (bits >> 13U & 1U)) >> 13U;
}

inline unsigned round_pair(Half /*type*/, float low, float high) {
  return half_bits(low) | half_bits(high) << 16U;
}
inline unsigned round_pair(Bf16 /*type*/, float low, float high) {
  return bf16_bits(low) | bf16_bits(high) << 16U;
}

template <int kMantissa>
unsigned round_fp8_pair(float low, float high) {
  return fp8_bits<kMantissa>(low) | fp8_bits<kMantissa>(high) << 8U;
}

template <class T>
constexpr bool kOnTensorCores = sizeof(T) == 2;

// These two follow the tables of fragments in NVIDIA's PTX manual.

template <bool kTransposed>
void load_matrices(unsigned (&words)[4], const void* row) {
  shim::expect_shared(row, 16);
  const uint4 own = *static_cast<const uint4*>(row);
  const auto& rows = shim::exchange({own.x, own.y, own.z, own.w});
  const unsigned group = shim::lane() / 4;
  const unsigned member = shim::lane() % 4;
  for (unsigned matrix = 0; matrix < 4; ++matrix) {
    const auto at = [&](unsigned down, unsigned across) {
      return rows[8 * matrix + down][across / 2] >> 16 * (across % 2) & 0xffffU;
    };
    words[matrix] = kTransposed ? at(2 * member, group) | at(2 * member + 1, group) << 16U
                                : rows[8 * matrix + group][member];
  }
}

template <class T>
void multiply_fragments(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  const auto& lanes = shim::exchange({a[0], a[1], a[2], a[3], b0, b1});
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned row = shim::lane() / 4 + i / 2 * 8;
    const unsigned column = shim::lane() % 4 * 2 + i % 2;
    for (unsigned k = 0; k < 16; ++k) {
      const auto value = [&](unsigned group, unsigned word) {
        return widen(T{static_cast<unsigned short>(lanes[4 * group + k % 8 / 2][word] >> 16 * (k % 2))});
      };
      sums[i] += value(row % 8, row / 8 + k / 8 * 2) * value(column, 4 + k / 8);
    }
  }
}

}  // namespace bench::gpu
