#pragma once

#include "bench/core/observer.h"
#include "bench/device/group.h"
#include "bench/device/timeline.h"
#include "bench/engine/job.h"
#include "bench/run/monitor.h"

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
};

/// The one measuring loop. It ends early when told to, or soon after a loss that is not finite.
PassTimes measure_pass(Pass& pass, int64_t epoch, Timeline& timeline, const PassControl& control);

/// What a job is run with.
struct Rig {
  Timeline& timeline;
  Monitor& monitor;
  Observer& observer;
  Group& group;
  int64_t log_every = 0;
};

/// Warms the job up and records how long that took.
void warm_up(Job& job, const Rig& rig, Result& result);

/// Runs the epochs that `result.spec` asks for, adding each to `result` as it ends. Samples, losses and
/// metrics are those of all ranks, unless they are independent. Returns what this rank did.
RankResult run_epochs(Job& job, const Rig& rig, Result& result);

/// Keeps every third value of the series by step, as often as it takes to bring them within
/// io::kMaxKeptSteps.
void thin_steps(Result& result);

/// The times of the kept steps that had a whole batch.
std::vector<double> whole_steps_ms(const Result& result);

/// Fills in the summary's totals from the epochs and steps.
void summarise(Result& result);

/// Says whether the run's metric got from `chance` to `learned`, and marks one that should have as stalled.
void judge_learning(Result& result, double chance, double learned);

/// Fills in `result.ranks` from every rank's `own` part, and adds up independent ranks. Every rank calls it.
void gather_ranks(Result& result, RankResult own, Group& group);

}  // namespace bench
