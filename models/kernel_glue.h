// What the autograd functions around the kernels share.
#pragma once

#include <ATen/record_function.h>
#include <torch/autograd.h>

#include "bench/device/pool.h"

// Names the rest of a scope in traces and lists of operators.
#define BENCH_TRACED(name) RECORD_FUNCTION("bench::" name, c10::ArrayRef<const c10::IValue>())

namespace bench::fused {

using torch::Tensor;
using torch::autograd::AutogradContext;
using Tensors = torch::autograd::variable_list;

inline float* floats(const Tensor& tensor) { return tensor.defined() ? tensor.data_ptr<float>() : nullptr; }

inline Tensor gradient_for_input(AutogradContext* context, const Tensor& x) {
  return context->needs_input_grad(0) ? at::empty_like(x) : Tensor();
}

}  // namespace bench::fused
