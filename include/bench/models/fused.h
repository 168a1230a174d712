// The CPU kernels as autograd functions on the modules' own parameters.
#pragma once

#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/pooling.h>
#include <torch/nn/modules/rnn.h>

#include <set>

#include "bench/kernels/mlp.h"
#include "bench/models/network.h"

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

// These may be called whenever `in_use` is set.

/// A bias-free MLP, with `activation` after every layer but the last.
torch::Tensor mlp(const torch::Tensor& x, torch::TensorList weights, kernels::Activation activation);
/// Its outputs, which get no gradient, and their mean squared error.
StepOutput mlp_regression(const torch::Tensor& x, const torch::Tensor& targets, torch::TensorList weights,
                          kernels::Activation activation);

/// See kernels::HashGrid.
torch::Tensor hash_grid(const torch::Tensor& points, const torch::Tensor& table, const torch::Tensor& cells,
                        const torch::Tensor& row_factors);

/// As torch::lstm for time-major inputs: the outputs, and the last hidden and cell states. The states, given
/// and returned, get no gradient.
std::tuple<torch::Tensor, torch::Tensor, torch::Tensor> lstm(const torch::Tensor& x,
                                                             const torch::nn::LSTMImpl& lstm,
                                                             const torch::Tensor& hidden,
                                                             const torch::Tensor& cell);
/// Summed over the rows.
torch::Tensor cross_entropy(const torch::Tensor& logits, const torch::Tensor& targets);

}  // namespace bench::fused
