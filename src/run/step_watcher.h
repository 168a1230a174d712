// What the layer timer and the tracer share: picking steps, and knowing which row of the profile is running.
#pragma once

#include "bench/device/device.h"
#include "bench/engine/job.h"
#include "bench/models/network.h"
#include "bench/models/watch.h"

namespace bench {

/// Turns a step's layers and phases into nested spans. A layer's backward spans come from hooks on the
/// autograd nodes that it made; on a GPU they run on autograd's thread, while the caller's waits.
class StepWatcher : public Watcher {
 public:
  struct Row {
    std::string name;
    std::vector<const torch::nn::Module*> modules;  // none for a phase
    std::optional<size_t> parent;
  };

  StepWatcher(const Network& network, Device& device);

  virtual void begin_step();
  virtual void end_step();
  /// The device has finished all steps so far.
  virtual void pass_ended() {}

  void enter(Modules modules, const torch::Tensor& input) final;
  void leave(Modules modules, const torch::Tensor& output) final;
  void phase(const char* name) final;

 protected:
  virtual void open(size_t row, bool backward) = 0;
  virtual void close(bool backward) = 0;

  Device& device() const { return device_; }
  /// In the order in which they first ran.
  const std::vector<Row>& rows() const { return rows_; }

 private:
  void end_phase();
  /// Gives `row` the autograd nodes behind `tensor` that no row has yet.
  void claim_nodes(const torch::Tensor& tensor, size_t row);

  Device& device_;
  std::map<const torch::nn::Module*, std::string> names_;
  std::vector<Row> rows_;
  std::map<const torch::nn::Module*, size_t> module_rows_;
  std::map<std::string, size_t, std::less<>> phase_rows_;
  std::optional<size_t> phase_;
  std::vector<size_t> open_layers_;
  uint64_t first_unclaimed_ = 0;  // autograd's sequence number
};

/// `job`, with `watcher` on the training steps that `wanted` picks by their number in the run and their size.
class WatchedJob : public Job, private Pass {
 public:
  WatchedJob(Job& job, StepWatcher& watcher, std::function<bool(int64_t number, int64_t size)> wanted)
      : Pass(job.train_pass().samples(), job.train_pass().size_of(0), job.train_pass().shard()),
        job_(job),
        pass_(job.train_pass()),
        watcher_(watcher),
        wanted_(std::move(wanted)) {}

  void warm_up(const std::function<bool()>& after_step) override { job_.warm_up(after_step); }
  double schedule(int64_t epoch) override { return job_.schedule(epoch); }
  Pass& train_pass() override { return *this; }
  std::vector<Pass*> test_passes() override { return job_.test_passes(); }
  double metric(double loss, double score) const override { return job_.metric(loss, score); }

 private:
  bool shuffle(int64_t epoch) override { return pass_.shuffle(epoch); }
  void begin(int64_t epoch) override { pass_.begin(epoch); }
  void fetch() override;
  bool transfer() override { return pass_.transfer(); }
  void compute(int64_t step, const MarkWait& mark_wait) override;
  void end() override { pass_.end(); }
  void post_loss(int64_t step) override { pass_.post_loss(step); }
  double posted_loss() const override { return pass_.posted_loss(); }
  std::vector<StepMetrics> metrics(int64_t steps) override;
  double replayed_wait_s() override { return pass_.replayed_wait_s(); }

  Job& job_;
  Pass& pass_;
  StepWatcher& watcher_;
  std::function<bool(int64_t, int64_t)> wanted_;
  int64_t number_ = 0;
  bool watching_ = false;
};

}  // namespace bench
