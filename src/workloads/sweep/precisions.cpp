#include "precisions.h"

#include <algorithm>

#include "bench/base/ranges.h"

namespace bench {

std::vector<Choice> precision_choices() {
  return {{"fp32", {"float32"}},
          {"tf32"},
          {"bf16", {"bfloat16"}},
          {"fp16", {"float16", "half"}},
          {"fp8", {"float8"}}};
}

std::vector<Precision> precisions_in(const Flag& flag) {
  return mapped(flag.choices(precision_choices()), [](const std::string& name) {
    return static_cast<Precision>(std::ranges::find(kPrecisionNames, name) - kPrecisionNames.begin());
  });
}

Support support_for(Precision precision, const Placement& placement, const Host& host) {
  constexpr int64_t kAda = 89;
  constexpr int64_t kAmpere = 80;
  constexpr int64_t kVolta = 70;
  const auto native_if = [](bool native) { return native ? Support::native : Support::emulated; };
  const auto cpu_has = [&](std::initializer_list<const char*> features) {
    return std::ranges::find_first_of(host.cpu_features, features) != host.cpu_features.end();
  };
  const std::optional<Gpu>& gpu = placement.gpu;
  if (precision == Precision::tf32)
    return gpu && gpu->capability >= kAmpere ? Support::native : Support::absent;
  if (precision == Precision::bf16)
    return native_if(gpu ? gpu->capability >= kAmpere : cpu_has({"avx512_bf16", "amx_bf16", "bf16"}));
  if (precision == Precision::fp16)
    return native_if(gpu ? gpu->capability >= kVolta : cpu_has({"avx512_fp16", "amx_fp16", "asimdhp"}));
  if (precision == Precision::fp8 && !gpu) return Support::emulated;
  if (precision == Precision::fp8) return gpu->capability >= kAda ? Support::native : Support::absent;
  return Support::native;
}

Precision fastest_precision(const Placement& placement, const Host& host) {
  if (support_for(Precision::bf16, placement, host) == Support::native) return Precision::bf16;
  return placement.gpu && support_for(Precision::fp16, placement, host) == Support::native ? Precision::fp16
                                                                                           : Precision::fp32;
}

Precision usual_precision(bool large_model, const Placement& placement, const Host& host) {
  if (placement.gpu && large_model) return fastest_precision(placement, host);
  return support_for(Precision::tf32, placement, host) == Support::native ? Precision::tf32 : Precision::fp32;
}

}  // namespace bench
