// What the autograd functions around the kernels share.
#pragma once

#include <ATen/record_function.h>
#include <torch/autograd.h>

#include "bench/device/pool.h"
#include "bench/ops/ops.h"

// Names the rest of a scope in traces and lists of operators.
#define BENCH_TRACED(name) RECORD_FUNCTION("bench::" name, c10::ArrayRef<const c10::IValue>())

namespace bench::ops {

using torch::autograd::AutogradContext;

/// The kernels take float32, and need one of the instruction sets that they were built for.
template <class Op>
Implementation on_cpu(const Op& op, std::vector<std::string> names, typename Op::Run run,
                      typename Op::Fits fits = nullptr) {
  names.push_back(kernels::simd_target());
  const auto runs_on = [](const Target& target) {
    return target.host_kernels && !target.autocast && !kernels::simd_target().empty();
  };
  return implement(op, std::move(names), runs_on, run, fits);
}

inline float* floats(const Tensor& tensor) { return tensor.defined() ? tensor.data_ptr<float>() : nullptr; }

inline Tensor channels_last(const Tensor& images) {
  return images.contiguous(torch::MemoryFormat::ChannelsLast);
}

inline Tensor gradient_for_input(AutogradContext* context, const Tensor& x) {
  return context->needs_input_grad(0) ? at::empty_like(x) : Tensor();
}

}  // namespace bench::ops
