#pragma once

#include <torch/types.h>

#include <functional>

namespace bench {

/// Passes the outputs on, and calls `act` when their gradients come back. Autograd takes the newest node that
/// is ready, so that is after the backward pass of all that was computed later, and before that of the
/// outputs.
std::vector<torch::Tensor> on_backward(const std::vector<torch::Tensor>& outputs, std::function<void()> act);

}  // namespace bench
