#pragma once

#include <set>

#include "bench/training/job.h"
#include "bench/training/model.h"
#include "bench/training/network.h"
#include "data/feed.h"
#include "ops/weight_casts.h"

namespace bench {

class GradientExchange;
class Optimizer;

/// One of the batches that a step accumulates.
struct StepPart {
  int64_t index = 0;
  bool last = true;
  bool keeps_results = true;  // if not, it may leave no outputs but for the score, and the gradients scaled
};

/// What the Spec's engine may compute with on that device. See ops::Target for `races`.
ops::Selection selection_for(const Spec& spec, const Device& device, bool races = true);

/// The mathematics of a step for one engine and precision. No step waits for the device or reads from it.
/// A batch may be empty, as a rank's part of a small one is; its output is then undefined.
class Trainer {
 public:
  /// Moves `network`, which must outlive the trainer, to the device and for the tuned engine to `layout`.
  /// Without a recipe it cannot train. If the network has a Sharding, that takes what is still whole.
  Trainer(Network& network, const Spec& spec, const Device& device, const Recipe* recipe,
          Layout layout = Layout::channels_last, const std::optional<ops::Selection>& selection = {});
  ~Trainer();

  /// From now on gradients are summed over ranks by `reducer`, or with null no longer. Those that are
  /// `seldom_used` are sent last. Steps that are `replayed` read nothing from the device.
  void exchange_through(Reducer* reducer, const std::vector<torch::Tensor>& seldom_used = {},
                        bool replayed = false);

  /// Forward, backward and update. The parameters keep their gradients. `share` is this rank's part of the
  /// whole step. Gradients add up over a step's parts, and only the last one updates.
  StepOutput train(const Batch& batch, double share = 1, StepPart part = {});
  /// Without targets there is no loss.
  StepOutput test(const Batch& batch);

  void set_lr(double lr);
  /// Ranks must round their updates alike, so they use bench's kernel for that only if all of them can. With
  /// sharding, they also repeat a forward pass together. The group must outlive the trainer.
  void agree_with(Group& group);
  /// Makes the optimizer as new. Tensors are changed in place, so captured steps stay valid.
  void reset_optimizer();

  /// How many updates loss scaling has skipped. Where it is in use, this reads from the device.
  int64_t skipped_steps() const;
  /// In any step so far. A step leaves those without one as they are.
  int64_t parameters_without_gradient() const { return std::ssize(without_gradient_); }
  /// What has really been in effect.
  std::set<std::string> optimisations() const;
  /// The backend of LibTorch's attention that ran in the first forward pass, if one did.
  const std::optional<std::string>& attention() const { return attention_; }

 private:
  StepOutput forward(const Batch& batch);
  StepOutput outputs_and_loss(const Batch& batch);

  Network& network_;
  torch::DeviceType device_type_;
  std::optional<torch::ScalarType> autocast_;
  bool caches_casts_;
  torch::ScalarType exchange_type_;
  Group* in_step_ = nullptr;  // with sharding

  std::vector<torch::Tensor> trained_;
  std::vector<torch::Tensor> without_gradient_;
  std::optional<ops::WeightCasts> casts_;
  std::unique_ptr<Optimizer> optimizer_;  // none for inference
  std::unique_ptr<GradientExchange> exchange_;
  std::set<std::string> optimisations_;
  bool has_run_ = false;
  bool has_gradients_ = false;  // in this step
  std::optional<std::string> attention_;
};

}  // namespace bench
