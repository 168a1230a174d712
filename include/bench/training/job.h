// What the measuring loop drives. Nothing here needs LibTorch, so tests can drive the loop with fakes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

#include "bench/base/collective.h"
#include "bench/base/shard.h"

namespace bench {

struct StepMetrics {
  double loss = 0;   // the batch's mean
  double score = 0;  // the batch's sum
};

/// One walk over a split, a batch at a time. Between begin() and end() no call may wait for the device.
class Pass {
 public:
  /// A step is `accumulate` batches.
  Pass(int64_t samples, int64_t batch_size, Shard shard = {}, int64_t accumulate = 1)
      : samples_(samples), batch_size_(batch_size), step_size_(batch_size * accumulate), shard_(shard) {}
  virtual ~Pass() = default;

  // These two count all ranks' samples.
  int64_t steps() const { return (samples_ + step_size_ - 1) / step_size_; }
  int64_t size_of(int64_t step) const { return std::min(step_size_, samples_ - step * step_size_); }
  /// This rank's part of a step of that size. Each of its batches is divided on its own.
  int64_t own_of(int64_t size) const {
    return size / batch_size_ * shard_.count(batch_size_) + shard_.count(size % batch_size_);
  }
  int64_t batch_size() const { return batch_size_; }
  Shard shard() const { return shard_; }

  /// Comes before the clock starts. True if there was something to shuffle.
  virtual bool shuffle(int64_t /*epoch*/) { return false; }
  virtual void begin(int64_t /*epoch*/) {}
  virtual void fetch() {}
  /// False if there was nothing to copy.
  virtual bool transfer() { return false; }
  virtual void compute(int64_t step) = 0;
  virtual void end() {}

  /// Queues a copy of a step's loss to the host. Once the device has done it, posted_loss() has the value.
  virtual void post_loss(int64_t /*step*/) {}
  virtual double posted_loss() const { return 0; }
  /// The first `steps` steps' metrics for this rank's samples, after end().
  virtual std::vector<StepMetrics> metrics(int64_t steps) { return std::vector<StepMetrics>(steps); }
  /// After end(), what this rank exchanged with the others inside the steps.
  virtual std::vector<Traffic> traffic() { return {}; }

 private:
  int64_t samples_;
  int64_t batch_size_;
  int64_t step_size_;
  Shard shard_;
};

class Job {
 public:
  virtual ~Job() = default;

  /// If not, it has no losses, and each step is timed on its own, as a latency.
  virtual bool learns() const { return true; }
  virtual bool tests() const { return false; }
  /// Runs every batch shape and then undoes what that taught. `after_step` follows each full-sized timed
  /// step, once the device has finished it, and returns false to abandon the job.
  virtual void warm_up(const std::function<bool()>& after_step) = 0;
  /// Sets the learning rate for an epoch, counted from 0, and returns it.
  virtual double schedule(int64_t epoch) = 0;
  /// The pass that is timed: training, or the forward pass alone.
  virtual Pass& train_pass() = 0;
  /// Readies the network to be tested, and gives the validation pass if there is one, then the test pass.
  virtual std::vector<Pass*> test_passes() = 0;
  /// The model's own, from the means over a pass's samples.
  virtual double metric(double loss, double score) const = 0;
};

}  // namespace bench
