#pragma once

#include "bench/data/data.h"
#include "bench/device/device.h"
#include "bench/training/job.h"
#include "bench/training/model.h"
#include "bench/training/network.h"
#include "trainer.h"
#include "training/snapshot.h"

namespace bench {

class FedPass;

struct EngineOptions {
  const Recipe* recipe = nullptr;  // without one, only the forward pass runs
  bool tests = false;              // after each epoch
  bool watched = false;            // some steps will run outside their graph
  Layout layout = Layout::channels_last;
  std::optional<ops::Selection> selection;  // in place of selection_for()
  std::vector<torch::Tensor> seldom_used;   // parameters whose gradients an exchange should not wait for
};

/// Trains and tests a network as a Spec says. Eager and tuned differ only in the parts that this puts
/// together.
class Engine : public Job {
 public:
  /// All the arguments must outlive the engine.
  Engine(Network& network, const Data& data, const Spec& spec, Device& device, Group& group,
         const EngineOptions& options);
  ~Engine() override;

  bool learns() const override { return options_.recipe != nullptr; }
  bool tests() const override { return options_.tests; }

  void warm_up(const std::function<bool()>& after_step) override;
  double schedule(int64_t epoch) override;
  Pass& train_pass() override;
  std::vector<Pass*> test_passes() override;
  double metric(double loss, double score) const override { return network_.metric(loss, score); }
  void set_lr(double lr) { trainer_.set_lr(lr); }

  /// Warm-up steps at the full batch size: the Spec's, or more if capture needs more.
  int64_t warmup_steps() const { return std::max(spec_.warmup, rehearsals()); }
  std::vector<std::string> optimisations() const;
  bool replayed() const { return spec_.tuned() && device_.replays() && !network_.facts.waiting_operator; }
  const std::optional<std::string>& attention() const { return trainer_.attention(); }
  int64_t parameters_without_gradient() const { return trainer_.parameters_without_gradient(); }
  /// Null unless ranks exchange gradients.
  Reducer* reducer() const { return reducer_.get(); }
  int64_t skipped_steps() const { return trainer_.skipped_steps(); }

  /// In place of a run: warms up, and gives the device's best time for a whole batch. The network learns
  /// nothing.
  double time_step_s();

  /// Hears the number of each training step, from 0, before it is queued.
  std::function<void(int64_t step)> before_step;

  /// The network's outputs, on the CPU.
  torch::Tensor outputs_for(const torch::Tensor& inputs) {
    return trainer_.test({inputs.to(device_.handle())}).outputs.cpu();
  }
  /// How long a step of `size` samples on each rank keeps the host busy. It changes the weights.
  double probe_host_s(int64_t size);

 private:
  friend class FedPass;

  int64_t rehearsals() const { return replayed() ? Device::kRehearsals : std::min<int64_t>(spec_.warmup, 1); }
  /// Readies the network for ranks that train it together, if there are such.
  std::unique_ptr<Reducer> join_ranks();
  /// Gives every rank the first one's values.
  void follow_leader(const std::vector<torch::Tensor>& tensors);
  void begin_step();
  /// Sets the learning rate to 0, so that steps leave the weights as they are, and gives a copy of all else
  /// that they change. A copy of the weights would add a quarter to a large model's memory.
  Snapshot stop_learning();

  Network& network_;
  const Spec& spec_;
  Device& device_;
  Group& group_;
  EngineOptions options_;
  std::unique_ptr<Reducer> reducer_;  // if gradients are exchanged; outlives the passes' graphs
  Trainer trainer_;
  std::unique_ptr<FedPass> train_;
  std::vector<std::unique_ptr<FedPass>> tested_;  // validation, if there is one, then test
  int64_t steps_ = 0;
  Reading exchanging_replay_host_s_;
};

/// Times a step of the tuned engine in each of the device's layouts, where the network could differ in them,
/// notes the times and gives the fastest. Every rank calls it and gets the same. The network learns nothing.
Layout choose_layout(Network& network, const Data& data, const Spec& spec, Device& device, Group& group,
                     const Recipe* recipe, std::vector<Note>& notes);

/// The layouts that the Spec's engine may run this network in.
std::vector<Layout> candidate_layouts(const Network& network, const Spec& spec, const Device& device);

/// As results list it.
const char* name_of(Layout layout);

}  // namespace bench
