#pragma once

#include "bench/engine/job.h"
#include "bench/engine/trainer.h"

namespace bench {

/// Trains and tests a network as a Spec says. Eager and tuned differ only in the parts that this puts
/// together.
class Engine : public Job {
 public:
  /// All the arguments must outlive the engine.
  Engine(Network& network, const io::ImageSet& data, const Spec& spec, Device& device);
  ~Engine() override;

  void warm_up(const std::function<bool()>& after_step) override;
  void set_lr(double lr) override { trainer_.set_lr(lr); }
  Pass& train_pass() override;
  Pass& test_pass() override;

  /// Warm-up steps at the full batch size: the Spec's, or more if capture needs more.
  int64_t warmup_steps() const { return std::max(spec_.warmup, rehearsals()); }
  /// How long a step of `size` samples keeps the host busy. It trains, so it comes after all else.
  double probe_host_s(int64_t size);

  std::vector<std::string> optimisations() const;
  std::optional<int64_t> skipped_steps() const { return trainer_.skipped_steps(); }

 private:
  class FedPass;

  bool tuned() const { return spec_.engine == "tuned"; }
  bool replayed() const { return tuned() && device_.replays(); }
  int64_t rehearsals() const { return replayed() ? Device::kRehearsals : std::min<int64_t>(spec_.warmup, 1); }

  Network& network_;
  const Spec& spec_;
  Device& device_;
  Trainer trainer_;
  std::unique_ptr<FedPass> train_;
  std::unique_ptr<FedPass> test_;
};

}  // namespace bench
