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
  virtual int64_t skipped_steps() const { return 0; }
};

enum class Update {
  plain,     // torch::optim, which like PyTorch on a CPU takes the parameters one at a time
  for_each,  // what torch.optim does by default on a GPU, operator for operator
  fused,  // one operator, with all that changes on the device, where a graph sees it; in fp16 it scales the
          // loss
};
std::unique_ptr<Optimizer> make_optimizer(Update update, const Network& network, const Spec& spec,
                                          const Recipe& recipe);

}  // namespace bench
