#pragma once

#include <ATen/Context.h>

#include "bench/core/scoped.h"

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

}  // namespace bench
