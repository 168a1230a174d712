#pragma once

#include <torch/types.h>

#include <memory>

#include "bench/nn/model.h"
#include "bench/nn/network.h"

namespace bench {

class Optimizer {
 public:
  virtual ~Optimizer() = default;

  /// What to differentiate in place of `loss`.
  virtual torch::Tensor scaled(const torch::Tensor& loss) { return loss; }
  virtual void step() = 0;
  virtual void set_lr(double lr) = 0;
  virtual void reset() = 0;
  virtual std::optional<int64_t> skipped_steps() const { return std::nullopt; }
};

/// torch::optim, which like PyTorch on a CPU takes the parameters one at a time.
std::unique_ptr<Optimizer> make_plain_optimizer(const Network& network, const Spec& spec,
                                                const Recipe& recipe);

/// What torch.optim does by default on a GPU, operator for operator.
std::unique_ptr<Optimizer> make_foreach_optimizer(const Network& network, const Spec& spec,
                                                  const Recipe& recipe);

/// One fused operator, with all that changes from step to step on the device, so that a graph sees it change.
/// For fp16 it scales the loss.
std::unique_ptr<Optimizer> make_fused_optimizer(const Network& network, const Spec& spec,
                                                const Recipe& recipe);

}  // namespace bench
