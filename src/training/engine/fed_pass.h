#pragma once

#include "engine.h"

namespace bench {

/// A feed's batches through one of the trainer's kinds of step. Each step's metrics stay on the device along
/// with the count of steps, so that a replay fills the next row.
class FedPass : public Pass {
 public:
  enum class Work { train, test, infer };

  FedPass(Engine& engine, const Split& split, const FeedOptions& options, Work work);

  bool shuffle(int64_t epoch) override { return feed_->shuffle(epoch); }
  void begin(int64_t epoch) override;
  void fetch() override { feed_->fetch(); }
  bool transfer() override { return feed_->transfer(); }
  void compute(int64_t step) override;
  void end() override { feed_->end(); }

  void post_loss(int64_t step) override;
  double posted_loss() const override { return *posted_.data_ptr<float>(); }
  std::vector<StepMetrics> metrics(int64_t steps) override;
  std::vector<Traffic> traffic() override;

  bool resident() const { return feed_->resident(); }
  bool in_place() const { return feed_->in_place(); }
  /// The sizes that the first `limit` steps have, from the largest down.
  std::set<int64_t, std::greater<>> sizes(std::optional<int64_t> limit = std::nullopt) const;
  /// A step outside any epoch, on an idle device. Returns the seconds for which it kept the host busy.
  double rehearse(int64_t size);
  /// The same, but returns the seconds for which it kept the device busy.
  double time_rehearsal(int64_t size, Timeline& timeline);
  void capture(int64_t size);

 private:
  void prepare_rehearsal(int64_t size);
  /// Without a step it is a rehearsal.
  void replay_or_run(int64_t size, std::optional<int64_t> step = {});
  void run(int64_t size);

  /// Runs the batch that starts at sample `first` of a step. Gives its part of the step's row, if it has one.
  torch::Tensor run_part(int64_t first, int64_t size);

  Engine& engine_;
  Work work_;
  std::unique_ptr<Feed> feed_;
  torch::Tensor rows_;
  torch::Tensor next_row_;
  torch::Tensor posted_;
  std::map<std::pair<int64_t, int64_t>, Step>
      graphs_;  // by the step's size, and its number if it is fed in place
};

}  // namespace bench
