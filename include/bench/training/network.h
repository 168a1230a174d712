#pragma once

#include <torch/nn/module.h>

#include <map>

#include "bench/ops/op.h"
#include "bench/results/result.h"

namespace bench {

struct StepOutput {
  torch::Tensor outputs;  // a fused step that is not scored may have none
  torch::Tensor loss;     // a mean over the batch
};

/// How a file of weights has a parameter or a buffer.
struct Stored {
  std::string name;
  bool transposed = false;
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
  /// If not, a training step frees the outputs before its backward pass, and score() gets none.
  virtual bool scores_outputs() const { return true; }
  /// From the means over a pass's samples.
  virtual double metric(double /*loss*/, double score) const { return 100 * score; }

  /// Forgets what is carried from one batch to the next. Tensors are changed in place.
  virtual void begin_pass() {}
  /// Which of a step's accumulated batches comes next. Each carries its own state to the next step.
  virtual void begin_part(int64_t /*index*/) {}
  /// For a network of tokens: it takes shorter windows too, and its work is at most quadratic in their
  /// length.
  virtual bool takes_any_length() const { return false; }
  virtual bool takes_channels_last() const { return true; }
  /// The float32 activations that its products read and write, if it has a model of that.
  virtual std::optional<double> bytes_per_flop() const { return std::nullopt; }
  /// What the tuned engine leaves undone for this network, and why.
  virtual std::optional<std::string> tuning_caveat() const { return std::nullopt; }

  /// The one batch size that it takes, if it takes no other.
  virtual std::optional<int64_t> fixed_batch() const { return std::nullopt; }
  virtual int64_t least_batch() const { return 1; }
  /// What to do if it fails on its samples, where other --data would not help.
  virtual std::optional<std::string> remedy() const { return std::nullopt; }
  /// An operator of its own that has the host wait for the device, so that no graph can hold its step.
  virtual std::optional<std::string> waiting_operator() const { return std::nullopt; }
  /// In place of its Model's.
  virtual std::optional<std::string> metric_name() const { return std::nullopt; }
  /// What it computes in without autocast, by the names of --precision.
  virtual std::string precision() const { return "fp32"; }
  /// Further names of tied weights, each with the name that state_of() gives.
  virtual std::map<std::string, std::string> tied_names() const { return {}; }
  /// From the name that state_of() gives, which a file may use too.
  virtual Stored stored_as(const std::string& name) const { return {name}; }
  /// Constants that the network makes itself. They are not saved, and a file's are passed over.
  virtual bool is_constant(const std::string& /*name*/) const { return false; }
  /// For `verify`, where the first weights would magnify rounding beyond any tolerance that can find a fault.
  virtual void condition_weights() {}
  /// For `verify`: from now on it has no dropout, and its other draws are the same on any device.
  virtual void make_repeatable() {}
  /// What was done to make it run.
  virtual std::vector<Note> notes() const { return {}; }
};

}  // namespace bench
