#pragma once

#include <ATen/Context.h>
#include <ATen/autocast_mode.h>

#include "bench/base/scoped.h"
#include "bench/results/precision.h"

namespace bench {

/// Turns one of LibTorch's optional backends off until the end of the scope, if `off`.
template <bool (at::Context::*Get)() const, void (at::Context::*Set)(bool)>
class Without : Uncopyable {
 public:
  explicit Without(bool off = true) : was_((at::globalContext().*Get)()) {
    (at::globalContext().*Set)(was_ && !off);
  }
  ~Without() { (at::globalContext().*Set)(was_); }

 private:
  bool was_;
};

using WithoutOneDnn = Without<&at::Context::userEnabledMkldnn, &at::Context::setUserEnabledMkldnn>;
using WithoutCuDnn = Without<&at::Context::userEnabledCuDNN, &at::Context::setUserEnabledCuDNN>;
using WithoutFlashAttention = Without<&at::Context::userEnabledFlashSDP, &at::Context::setSDPUseFlash>;
struct WithoutFusedAttention {
  WithoutFlashAttention flash;
  Without<&at::Context::userEnabledMemEfficientSDP, &at::Context::setSDPUseMemEfficient> efficient;
  Without<&at::Context::userEnabledCuDNNSDP, &at::Context::setSDPUseCuDNN> cudnn;
  Without<&at::Context::userEnabledOverrideableSDP, &at::Context::setSDPUseOverrideable> others;
};

/// None where a network runs without autocast.
inline std::optional<at::ScalarType> autocast_for(Precision precision) {
  if (!is_16_bit(precision)) return std::nullopt;
  return precision == Precision::fp16 ? at::kHalf : at::kBFloat16;
}

/// What autocast has products computed in on this thread, if it is on.
inline std::optional<at::ScalarType> autocast_type(at::DeviceType device) {
  return at::autocast::is_autocast_enabled(device) ? std::optional(at::autocast::get_autocast_dtype(device))
                                                   : std::nullopt;
}

/// As torch.autocast, or without a type as its absence. Its cache casts a weight once however often it is
/// used, and must not outlive the step.
class Autocast : Uncopyable {
 public:
  Autocast(at::DeviceType device, std::optional<at::ScalarType> type, bool caches = false) : device_(device) {
    set(type, caches);
  }
  ~Autocast() {
    set(type_before_, cached_before_);
    if (!type_before_) at::autocast::clear_cache();
  }

 private:
  void set(std::optional<at::ScalarType> type, bool caches) const {
    at::autocast::set_autocast_cache_enabled(caches);
    if (type) at::autocast::set_autocast_dtype(device_, *type);
    at::autocast::set_autocast_enabled(device_, type.has_value());
  }

  at::DeviceType device_;
  std::optional<at::ScalarType> type_before_ = autocast_type(device_);
  bool cached_before_ = at::autocast::is_autocast_cache_enabled();
};

}  // namespace bench
