#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <torch/types.h>

namespace bench {

/// The values of some tensors, and dropout's draws on the CPU. A GPU's draws are left where they get to:
/// seeding it again would break a graph with cuDNN's LSTM.
class Snapshot {
 public:
  explicit Snapshot(const std::vector<torch::Tensor>& tensors) {
    for (const torch::Tensor& tensor : tensors)
      saved_.emplace_back(tensor.detach(),
                          tensor.detach().to(torch::kCPU, /*non_blocking=*/false, /*copy=*/true));
  }

  void restore() {
    for (const auto& [tensor, before] : saved_) tensor.copy_(before);
    random_.set_state(random_state_);
  }

 private:
  at::Generator random_ = at::detail::getDefaultCPUGenerator();
  torch::Tensor random_state_ = random_.get_state();
  std::vector<std::pair<torch::Tensor, torch::Tensor>> saved_;
};

}  // namespace bench
