#pragma once

#include "bench/device/group.h"
#include "bench/device/timeline.h"
#include "bench/measure/monitor.h"
#include "bench/results/observer.h"
#include "bench/training/job.h"

namespace bench {

struct PassTimes {
  int64_t steps = 0;
  int64_t samples = 0;  // this rank's
  double data_s = 0;
  double transfer_s = 0;
  double compute_s = 0;
  double comm_s = 0;
  double wall_s = 0;
  std::vector<double> step_ms;
  std::vector<double> starved_ms;  // each step's part of data_s
  std::vector<StepMetrics> metrics;
  std::vector<Traffic> traffic;
};

/// For whoever watches some of a pass's steps.
class StepHooks {
 public:
  virtual ~StepHooks() = default;
  virtual void before_step(int64_t size) = 0;
  virtual void after_step() = 0;
  /// The device has finished all steps so far.
  virtual void pass_ended() {}
};

struct PassControl {
  /// Asked after each step, with the steps queued so far and the seconds since the pass began.
  std::function<bool(int64_t steps, double elapsed_s)> keep_going;
  /// The ranks that go in step with this one, and stop when any of them would.
  Group* group = nullptr;
  /// The device finishes each step before the next is begun.
  bool one_at_a_time = false;
  /// Hears of each step's times, some steps after the device has finished it.
  std::function<void(const PassTimes& so_far)> step_timed;
  StepHooks* hooks = nullptr;
  /// This rank's. Of heavy steps, fewer are queued.
  double step_flops = 0;
  /// Hears now and then how many steps the device has finished, and how long it took for them.
  std::function<void(int64_t steps, double seconds)> steps_finished;
};

/// The one measuring loop. It ends early when told to, or soon after a loss that is not finite.
PassTimes measure_pass(Pass& pass, int64_t epoch, Timeline& timeline, const PassControl& control);

/// What a job is run with.
struct Instruments {
  Timeline& timeline;
  Monitor& monitor;
  Observer& observer;
  Group& group;
  int64_t log_every = 0;
  Reading tokens_per_sample;
  Reading time_limit_s;  // as in Request
};

/// Warms the job up and records how long that took.
void warm_up(Job& job, const Instruments& instruments, Result& result);

/// Runs the epochs that `result.spec` asks for, adding each to `result` as it ends. Samples, losses and
/// metrics are those of all ranks, unless they are independent. Returns what this rank did.
/// With `hooks`, the series by step are left for the caller to thin.
RankResult run_epochs(Job& job, const Instruments& instruments, Result& result, StepHooks* hooks = nullptr);

/// Times calls that each end with their work, and do the Spec's batch: its steps, or until its time is up.
/// Short calls are timed several at once. `first_call_s` is how long an earlier one took, as part of warm-up.
void time_calls(const std::function<void()>& call, Result& result, double first_call_s = 0);

}  // namespace bench
