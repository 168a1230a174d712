// The CPU kernels as autograd functions on the modules' own parameters.
#pragma once

#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/pooling.h>

#include <set>

namespace bench::fused {

/// While this is set, layers on this thread use the kernels where they apply, and add the kernels' names to
/// it. Whoever sets it vouches that the tensors are float32, on the CPU, and channels-last.
inline thread_local std::set<std::string>* in_use = nullptr;

// Each function may be called only if the `fits` above it says so.

bool fits(const torch::nn::Conv2dImpl& conv);
torch::Tensor convolve(const torch::Tensor& x, const torch::nn::Conv2dImpl& conv);

bool fits(const torch::Tensor& x, const torch::nn::Conv2dImpl& conv, const torch::nn::MaxPool2dImpl& pool);
torch::Tensor convolve_relu_pool(const torch::Tensor& x, const torch::nn::Conv2dImpl& conv);

bool fits(const torch::Tensor& x, const torch::nn::LinearImpl& linear);
torch::Tensor linear(const torch::Tensor& x, const torch::nn::LinearImpl& linear, bool relu);

bool fits(const torch::Tensor& x, const torch::nn::BatchNorm2dImpl& norm);
torch::Tensor normalise(const torch::Tensor& x, torch::nn::BatchNorm2dImpl& norm,
                        const std::optional<torch::Tensor>& shortcut, bool relu);

}  // namespace bench::fused
