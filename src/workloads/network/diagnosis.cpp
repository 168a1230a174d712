#include "bench/training/watch.h"
#include "measure/all_reduce.h"
#include "measure/bottleneck.h"
#include "measure/ceilings.h"
#include "measure/failure_note.h"
#include "results/published/limits.h"
#include "run.h"

namespace bench {
namespace {

/// A CPU's step of one such sample is arithmetic, and says nothing of overhead.
constexpr int64_t kHeavySampleFlops = 5'000'000'000;

void rate_against_ceiling(const Run& run, const Setup& setup) {
  Result& result = run.result;
  if (result.summary.flops_per_s.value_or(0) == 0 || result.has_note(kExceedsPeak)) return;
  const double least_share = least_flops_share(setup, run);
  const double least_flops_per_s =
      least_share * *result.summary.flops_per_s / static_cast<double>(setup.spec.ranks);
  rate_arithmetic(result, ceilings_after(result, least_flops_per_s, run.device), least_share);
}

/// A GPU's queue holds about a thousand launches, and then the host waits for the GPU. A long step is
/// therefore timed again with the least batch, which the GPU keeps up with. That shape has had no trials, so
/// its launches are LibTorch's, of which there are somewhat more.
double queuing_s(const Setup& setup, Engine& engine) {
  constexpr double kLongStepSeconds = 0.005;
  const Spec& spec = setup.spec;
  const double whole_s = engine.probe_host_s(spec.batch_size * spec.accumulate);
  if (whole_s < kLongStepSeconds) return whole_s;
  return std::min(whole_s,
                  static_cast<double>(spec.accumulate) * engine.probe_host_s(setup.probe.least_batch));
}

void find_bottleneck(const Setup& setup, const Device& device, Engine& engine, Reading idle_bus_bytes_per_s,
                     Result& result) {
  const Spec& spec = setup.spec;
  const bool queued = device.queue_depth() > 1;
  const int64_t least = setup.probe.least_batch;
  const bool dwarfed = !queued && result.model.flops_per_sample > kHeavySampleFlops;
  const bool can_shrink = !dwarfed && (least == 1 || least * spec.ranks < spec.global_batch());
  const double host_s = queued ? queuing_s(setup, engine) : can_shrink ? engine.probe_host_s(least) : 0;
  name_bottleneck(result, {host_s, queued, least, dwarfed}, idle_bus_bytes_per_s);
  if (!queued || !result.profile) return;
  Watcher as_profiled;  // which takes the step out of its graph
  const Scoped<Watcher*> watching(active_watcher, &as_profiled);
  judge_profile(result, queuing_s(setup, engine));
}

}  // namespace

Reading time_idle_links(const Run& run, const Engine& engine) {
  if (engine.reducer() == nullptr ||
      !run.group.any(run.group.leads() && waited_for_ranks(run.result.summary)))
    return std::nullopt;
  return quick_bus_rate(*engine.reducer(), run.device, run.group);
}

void diagnose(const Run& run, const Setup& setup, Engine& engine, Reading idle_bus_bytes_per_s) {
  Result& result = run.result;
  attempt(result, "no_ceiling", "the share of the ceiling", [&] { rate_against_ceiling(run, setup); });
  if (result.summary.steps > 0 && result.status != Status::diverged && !result.timing_fault())
    attempt(result, "no_verdict", "the verdict",
            [&] { find_bottleneck(setup, run.device, engine, idle_bus_bytes_per_s, result); });
}

}  // namespace bench
