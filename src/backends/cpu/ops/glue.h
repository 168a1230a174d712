// What the autograd functions around the CPU's kernels share.
#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/record_function.h>

#include "backends/cpu/pool.h"
#include "ops/autograd.h"

// Names the rest of a scope in traces and lists of operators.
#define BENCH_TRACED(name) RECORD_FUNCTION("bench::" name, c10::ArrayRef<const c10::IValue>())

namespace bench::ops {

/// The kernels need one of the instruction sets that they were built for, and have no fp16.
template <class Op>
Implementation on_cpu(const Op& op, std::vector<std::string> names, typename Op::Run run,
                      typename Op::Fits fits) {
  names.push_back(kernels::simd_target());
  const auto runs_on = [](const Target& target) {
    return target.host_kernels && target.autocast != torch::kHalf && !kernels::simd_target().empty();
  };
  Implementation one = implement(op, std::move(names), runs_on, run, fits);
  one.once_differentiable = true;
  return one;
}

inline Implementation without_gradients(Implementation one) {
  one.once_differentiable = false;
  return one;
}

inline Implementation in_float32(Implementation one) {
  one.multiplies_in_float32 = true;
  return one;
}

/// Of the products. Autocast is off in the backward pass, so a function keeps this.
inline kernels::ProductType product_precision() {
  return autocast_type(torch::kCPU) == torch::kBFloat16 ? kernels::ProductType::bf16
                                                        : kernels::ProductType::fp32;
}
inline void keep_precision(AutogradContext* context) {
  context->saved_data["precision"] = static_cast<int64_t>(product_precision());
}
inline kernels::ProductType kept_precision(AutogradContext* context) {
  return static_cast<kernels::ProductType>(context->saved_data["precision"].toInt());
}

/// Its key is LibTorch's generator's next draw, so that seeding and rewinding that hold for it too.
inline kernels::Dropout draw_dropout(AutogradContext* context, double rate) {
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const std::scoped_lock lock(generator.mutex());
  const uint64_t key = rate > 0 ? generator.get<at::CPUGeneratorImpl>()->random64() : 0;
  context->saved_data["rate"] = rate;
  context->saved_data["key"] = static_cast<int64_t>(key);
  return {rate, key};
}
inline kernels::Dropout kept_dropout(AutogradContext* context) {
  return {context->saved_data["rate"].toDouble(), static_cast<uint64_t>(context->saved_data["key"].toInt())};
}
inline bool is_dropout_rate(double rate) { return rate >= 0 && rate < 1; }
/// ops::drop_out by its kernel.
Tensor drop_values(const Tensor& x, const double& rate);

/// AMX multiplies bf16 several times as fast as vectors do, which in all but small products outweighs what
/// fusing saves.
inline bool is_for_amx(int64_t multiply_adds) {
  constexpr int64_t kLeast = 1 << 24;
  return kernels::bf16_unit() == kernels::Bf16Unit::tiles && multiply_adds >= kLeast &&
         product_precision() == kernels::ProductType::bf16;
}

/// A kernel that only passes over its input leaves one in bf16 to LibTorch, and saves converting it.
inline bool is_float32(const Tensor& x) {
  return x.defined() && x.numel() > 0 && x.scalar_type() == torch::kFloat;
}
/// One that multiplies takes those too.
inline bool is_factor(const Tensor& x) {
  return is_float32(x) || (x.defined() && x.numel() > 0 && x.scalar_type() == torch::kBFloat16 &&
                           product_precision() == kernels::ProductType::bf16);
}

inline float* floats(const Tensor& tensor) { return tensor.defined() ? tensor.data_ptr<float>() : nullptr; }
inline float* floats(const std::optional<Tensor>& tensor) { return tensor ? floats(*tensor) : nullptr; }

inline Tensor widened(const Tensor& x) { return x.scalar_type() == torch::kFloat ? x : x.to(torch::kFloat); }
inline Tensor dense(const Tensor& x) { return widened(x).contiguous(); }
inline Tensor channels_last(const Tensor& images) {
  return widened(images).contiguous(torch::MemoryFormat::ChannelsLast);
}

/// Room for the gradient of an input that was saved, if it is there and has one. Autograd narrows it for a
/// weight in 16 bits.
inline Tensor gradient_for_input(const Tensor& x) {
  return x.defined() && x.requires_grad() ? at::empty_like(x, torch::kFloat) : Tensor();
}

/// The sum of dy's rows, which are as long as the bias. Undefined unless that is there and has a gradient.
inline Tensor bias_gradient(const Tensor& bias, const Tensor& dy) {
  Tensor sums = gradient_for_input(bias);
  if (sums.defined()) {
    kernels::linear_backward(torch_pool(), {dy.numel() / bias.numel(), 0, bias.numel()}, nullptr, nullptr,
                             nullptr, floats(dy), nullptr, nullptr, floats(sums));
  }
  return sums;
}

}  // namespace bench::ops
