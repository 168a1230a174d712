#pragma once

#include <torch/nn/module.h>

#include "bench/ops/op.h"
#include "bench/results/result.h"

namespace bench {

class Sharding;

struct StepOutput {
  torch::Tensor outputs;  // a fused step that is not scored may have none
  torch::Tensor loss;     // a mean over the batch
};

/// What a network can take, and what a run should know of it. Its constructor fills this in.
struct NetworkFacts {
  /// For a network of tokens: it takes shorter windows too, and its work is at most quadratic in their
  /// length.
  bool takes_any_length = false;
  bool takes_channels_last = true;
  int64_t least_batch = 1;
  std::optional<int64_t> fixed_batch;  // if it takes no other

  /// If not, a training step frees the outputs before its backward pass, and score() gets none.
  bool scores_outputs = true;
  std::optional<std::string> metric;      // in place of its Model's
  Precision precision = Precision::fp32;  // without autocast
  /// The float32 activations that its products read and write, if it has a model of that.
  std::optional<double> bytes_per_flop;

  /// An operator of its own that has the host wait for the device, so that no graph can hold its step.
  std::optional<std::string> waiting_operator;
  /// What the tuned engine leaves undone for it, and why.
  std::optional<std::string> tuning_caveat;
  /// What to do if it fails on its samples, where other --data would not help.
  std::optional<std::string> remedy;
  /// For a network that may be too large to build on the host. Its matrices are placeholders, which are
  /// filled on the device, in the Spec's type. Unless they are loaded, each is drawn with this deviation.
  std::function<double(const std::string& name)> deviation_of;
  /// Of those, the ones that take the same input as the one before. A GPU has them together in memory, so
  /// that one product reads them all.
  bool (*joins_previous)(const std::string& name) = nullptr;
  /// What was done to make it run.
  std::vector<Note> notes;
};

/// A model's modules, loss and metric. The defaults are a classifier's.
class Network : public torch::nn::Module, public ops::UsesOps {
 public:
  /// From now on it, and each of its modules, computes its ops with these.
  void use(const ops::Selection& selection) {
    apply([&](Module& module) {
      if (auto* user = dynamic_cast<ops::UsesOps*>(&module)) user->compute = selection;
    });
  }

  virtual torch::Tensor forward(torch::Tensor inputs) = 0;

  virtual torch::Tensor loss(const torch::Tensor& outputs, const torch::Tensor& targets) const;
  /// Both at once, for a network that has a kernel for that.
  virtual std::optional<StepOutput> fused_step(const torch::Tensor& /*inputs*/,
                                               const torch::Tensor& /*targets*/) {
    return std::nullopt;
  }

  /// What the metric needs beside the loss, summed over the batch, as float32 on the outputs' device.
  virtual torch::Tensor score(const torch::Tensor& outputs, const torch::Tensor& targets) const {
    return outputs.argmax(1).eq(targets).sum(torch::kFloat);
  }
  /// From the means over a pass's samples.
  virtual double metric(double /*loss*/, double score) const { return 100 * score; }

  /// Forgets what is carried from one batch to the next. Tensors are changed in place.
  virtual void begin_pass() {}
  /// Which of a step's accumulated batches comes next. Each carries its own state to the next step.
  virtual void begin_part(int64_t /*index*/) {}

  NetworkFacts facts;
  /// Set where ranks divide its weights or their gradients. Its parameters are then only working copies.
  std::shared_ptr<Sharding> sharding;
};

}  // namespace bench
