// LibTorch's modules have no hooks, so layers announce themselves to whoever is watching on this thread.
#pragma once

#include <torch/nn/module.h>

#include "bench/base/scoped.h"

namespace bench {

/// Sibling modules that run as one: a single layer, or several that a kernel fuses.
using Modules = c10::ArrayRef<const torch::nn::Module*>;

/// A ReLU or a max-pool that is an operator of a graph, and no module.
struct NonsmoothOp {
  std::string name;
  bool pools = false;
};

class Watcher {
 public:
  virtual ~Watcher() = default;
  virtual void enter(Modules /*modules*/, const torch::Tensor& /*input*/) {}
  virtual void leave(Modules /*modules*/, const torch::Tensor& /*output*/) {}
  /// The innermost module has made these, which need not lead to its output.
  virtual void made(torch::TensorList /*tensors*/) {}
  /// Whether it wants to hear of the ReLUs inside a fused kernel too, at the cost of computing them again.
  virtual bool wants_hidden_relus() const { return false; }
  virtual void enter_nonsmooth(const NonsmoothOp& /*nonsmooth*/, const torch::Tensor& /*input*/) {}
  virtual void leave_nonsmooth(const NonsmoothOp& /*nonsmooth*/, const torch::Tensor& /*output*/) {}
  /// The step moves on to a part outside the network ("loss", "optimizer", ...), or to "forward" or
  /// "backward".
  virtual void phase(const char* /*name*/) {}
};

inline thread_local Watcher* active_watcher = nullptr;

template <class Compute>
torch::Tensor watched(Modules modules, const torch::Tensor& input, Compute&& compute) {
  if (active_watcher == nullptr) return compute();
  active_watcher->enter(modules, input);
  torch::Tensor output = compute();
  active_watcher->leave(modules, output);
  return output;
}

inline void announce_phase(const char* name) {
  if (active_watcher != nullptr) active_watcher->phase(name);
}

}  // namespace bench
