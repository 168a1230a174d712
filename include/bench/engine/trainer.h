#pragma once

#include <set>

#include "bench/data/feed.h"
#include "bench/models/network.h"

namespace bench {

class Optimizer;

struct StepOutput {
  torch::Tensor outputs;
  torch::Tensor loss;
};

/// The mathematics of a step for one engine and precision. No step waits for the device or reads from it.
class Trainer {
 public:
  /// Moves `network`, which must outlive the trainer, to the device and to the engine's layout.
  Trainer(Network& network, const Spec& spec, const Device& device);
  ~Trainer();

  /// Forward, backward and update. The parameters keep their gradients.
  StepOutput train(const Batch& batch);
  StepOutput test(const Batch& batch);

  void set_lr(double lr);

  /// Makes the optimizer as new. Tensors are changed in place, so captured steps stay valid.
  void reset_optimizer();

  /// How many updates loss scaling has skipped, if it is in use. Reads from the device.
  std::optional<int64_t> skipped_steps() const;

  /// What has really been in effect.
  const std::set<std::string>& optimisations() const { return optimisations_; }

 private:
  StepOutput forward(const Batch& batch);

  Network& network_;
  torch::DeviceType device_type_;
  std::optional<torch::ScalarType> autocast_;
  bool own_kernels_ = false;
  std::unique_ptr<Optimizer> optimizer_;
  std::set<std::string> optimisations_;
};

}  // namespace bench
