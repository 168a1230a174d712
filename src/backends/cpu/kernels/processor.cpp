#include "processor.h"

#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "kernels.h"

namespace bench::kernels {
namespace {

std::optional<Bf16Unit> pretended_unit;

/// Highway 1.0 knows of neither unit.
Bf16Unit own_unit() {
  static const Bf16Unit unit = [] {
#ifdef __x86_64__
    constexpr unsigned kAmxBf16 = 1U << 22U;
    unsigned unused = 0;
    unsigned features = 0;
    __get_cpuid_count(7, 0, &unused, &unused, &unused, &features);
    if (__builtin_cpu_supports("avx512bf16"))
      return (features & kAmxBf16) != 0 ? Bf16Unit::tiles : Bf16Unit::vectors;
#endif
    return Bf16Unit::none;
  }();
  return unit;
}

}  // namespace

Bf16Unit bf16_unit() { return pretended_unit.value_or(own_unit()); }
void pretend_bf16_unit(std::optional<Bf16Unit> unit) { pretended_unit = unit; }
bool multiplies_pairs() { return own_unit() != Bf16Unit::none && bf16_unit() != Bf16Unit::none; }

int64_t l2_bytes() {
  constexpr int64_t kUsual = 1 << 20;  // on ARM servers, where the C library does not say
  static const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return bytes > 0 ? bytes : kUsual;
}

}  // namespace bench::kernels
