#pragma once

#include "bench/training/network.h"
#include "bench/training/watch.h"

namespace bench {

inline torch::Tensor exact(const torch::Tensor& tensor) {
  return tensor.detach().cpu().to(torch::kDouble, /*non_blocking=*/false, /*copy=*/true);
}

/// Rounding can put a ReLU's input on either side of zero, or change which of two pooled values is larger.
/// The outputs hardly move, but the gradient jumps, by far more than a faulty kernel need move it. So the
/// choices made on the device are recorded, and the reference follows them wherever its own call is that
/// close.
class Choices : public Watcher {
 public:
  /// For a network whose ReLUs and pools are modules, and does not announce them as nonsmooth ops.
  void watch_modules(const Network& network) {
    for (const auto& item : network.named_modules("", /*include_self=*/false)) {
      // By the name of its type, so that LibTorch's modules count as well as the project's.
      const std::string& type = (*item)->name();
      const bool pools = type.find("MaxPool") != std::string::npos;
      if (pools || type.find("ReLU") != std::string::npos) nonsmooth_[item->get()] = {item.key(), pools};
    }
  }
  /// Ends the recording.
  void follow(double closeness) { closeness_ = closeness; }

  void enter(Modules modules, const torch::Tensor& input) override {
    if (nonsmooth_.contains(modules.front())) enter_nonsmooth(nonsmooth_.at(modules.front()), input);
  }
  void leave(Modules modules, const torch::Tensor& output) override {
    if (nonsmooth_.contains(modules.back())) leave_nonsmooth(nonsmooth_.at(modules.back()), output);
  }

  bool wants_hidden_relus() const override { return true; }
  void enter_nonsmooth(const NonsmoothOp& nonsmooth, const torch::Tensor& input) override {
    const auto recorded = inputs_.find(nonsmooth.name);
    if (!closeness_) {
      if (nonsmooth.pools) inputs_[nonsmooth.name] = exact(input);
    } else if (recorded != inputs_.end() && recorded->second.sizes() == input.sizes()) {
      const torch::Tensor x = input.data();  // changed without autograd's knowledge
      const torch::Tensor theirs = recorded->second;
      const double close = *closeness_ * x.square().mean().sqrt().item<double>();
      const torch::Tensor differs =
          nonsmooth.pools ? torch::ones_like(x, torch::kBool) : (x > 0) != (theirs > 0);
      x.copy_(torch::where(differs & ((x - theirs).abs() < close), theirs, x));
    }
  }
  void leave_nonsmooth(const NonsmoothOp& nonsmooth, const torch::Tensor& output) override {
    if (!closeness_ && !nonsmooth.pools) inputs_[nonsmooth.name] = exact(output);
  }

 private:
  std::optional<double> closeness_;
  std::map<const torch::nn::Module*, NonsmoothOp> nonsmooth_;
  std::map<std::string, torch::Tensor> inputs_;
};

}  // namespace bench
