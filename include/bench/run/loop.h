#pragma once

#include "bench/core/observer.h"
#include "bench/device/timeline.h"
#include "bench/engine/job.h"
#include "bench/run/monitor.h"

namespace bench {

struct PassTimes {
  int64_t steps = 0;
  int64_t samples = 0;
  double data_s = 0;
  double transfer_s = 0;
  double compute_s = 0;
  double wall_s = 0;
  std::vector<double> step_ms;
  std::vector<StepMetrics> metrics;
};

/// Asked after each step, with the steps queued so far and the seconds since the pass began.
using KeepGoing = std::function<bool(int64_t steps, double elapsed_s)>;

/// The one measuring loop. It ends early when told to, or soon after a loss that is not finite.
PassTimes measure_pass(Pass& pass, int64_t epoch, Timeline& timeline, const KeepGoing& keep_going);

/// Warms the job up and records how long that took.
void warm_up(Job& job, Timeline& timeline, Observer& observer, Result& result);

/// Runs the epochs that `result.spec` asks for, adding each to `result` as it ends.
void run_epochs(Job& job, Timeline& timeline, Monitor& monitor, Observer& observer, Result& result);

/// The times of the steps that had a whole batch.
std::vector<double> whole_steps_ms(const Result& result);

/// Fills in the summary's totals from the epochs and steps.
void summarise(Result& result);

/// Says whether the run learned, and marks one that is still at chance as stalled.
void judge_learning(Result& result, int64_t classes);

}  // namespace bench
