#pragma once

#include <torch/types.h>

#include <memory>

#include "bench/device/group.h"
#include "bench/training/model.h"
#include "bench/training/network.h"
#include "training/weights.h"

namespace bench {

class Optimizer {
 public:
  virtual ~Optimizer() = default;

  /// What to differentiate in place of `loss`.
  virtual torch::Tensor scaled(const torch::Tensor& loss) { return loss; }
  /// Unless it `keeps_gradients`, they may be left unclipped and scaled.
  virtual void step(bool keeps_gradients) = 0;
  /// Every rank calls it. From then on they all compute a step in the same way.
  virtual void agree(Group& /*group*/) {}
  virtual void set_lr(double lr) = 0;
  virtual void reset() = 0;
  virtual int64_t skipped_steps() const { return 0; }
};

enum class OptimizerKind {
  plain,     // torch::optim, which like PyTorch on a CPU takes the parameters one at a time
  for_each,  // what torch.optim does by default on a GPU, operator for operator
  fused,  // one operator, with all that changes on the device, where a graph sees it; in fp16 it scales the
          // loss
};

inline constexpr double kBeta1 = 0.9;
inline constexpr double kEpsilon = 1e-8;

/// With sharding, they are this rank's pieces.
std::vector<Weights> grouped(const Network& network, const Spec& spec, const Recipe& recipe);

std::unique_ptr<Optimizer> make_fused_optimizer(const Network& network, const Spec& spec,
                                                const Recipe& recipe);
std::unique_ptr<Optimizer> make_optimizer(OptimizerKind kind, const Network& network, const Spec& spec,
                                          const Recipe& recipe);

}  // namespace bench
