// What the autograd functions around kernels share, on any device.
#pragma once

#include <torch/autograd.h>

#include "bench/ops/ops.h"
#include "save_handler.h"
#include "torch_settings.h"

namespace bench::ops {

using torch::autograd::AutogradContext;

inline Implementation as_nonsmooth(Implementation one) {
  one.nonsmooth = true;
  return one;
}

inline int64_t parts_of(int64_t count, int64_t size) { return (count + size - 1) / size; }

/// Dense float32 of that shape.
inline bool is_weight(const Tensor& weight, torch::IntArrayRef shape) {
  return weight.defined() && weight.scalar_type() == torch::kFloat && weight.sizes() == shape &&
         weight.is_contiguous();
}

/// An autograd function takes no undefined tensor.
inline std::optional<Tensor> if_defined(const Tensor& tensor) {
  return tensor.defined() ? std::optional(tensor) : std::nullopt;
}

/// Every backward pass starts with this.
inline Tensors saved_tensors(AutogradContext* context) {
  if (torch::GradMode::is_enabled()) throw NeedsSecondDerivative();
  return context->get_saved_variables();
}

}  // namespace bench::ops
