#include "base/interrupt.h"
#include "bench/measure/loop.h"
#include "pause.h"
#include "summary.h"
#include "warnings.h"

namespace bench {
namespace {

constexpr double kLeastStepSeconds = 1e-3;

/// Each step is some calls.
struct Calls : Pass {
  Calls(const std::function<void()>& one, int64_t steps) : Pass(steps, 1), call(one) {}
  void compute(int64_t /*step*/) override {
    for (int64_t i = 0; i < calls; ++i) call();
  }

  const std::function<void()>& call;
  int64_t calls = 1;
};

}  // namespace

void time_calls(const std::function<void()>& call, Result& result, double first_call_s) {
  const Spec& spec = result.spec;
  Calls pass(call, *spec.steps);
  // Doubling the calls until they take long enough is also the warm-up.
  const double began_s = steady_s();
  for (double step_began_s = began_s; first_call_s < *spec.time; pass.calls *= 2, step_began_s = steady_s()) {
    pass.compute(0);
    if (steady_s() - step_began_s >= kLeastStepSeconds) break;
  }
  result.summary.warmup_s = first_call_s + steady_s() - began_s;

  HostTimeline timeline;  // every call waits for its device, as a control loop has to
  const io::CpuUsage before = io::cpu_usage();
  PauseWatch pauses;
  const PassTimes times =
      measure_pass(pass, 0, timeline,
                   {[&](int64_t, double elapsed_s) { return interrupts() == 0 && elapsed_s < *spec.time; }});
  note_pause(result, pauses.stop());
  for (const double step_ms : times.step_ms)
    result.step_ms.push_back(step_ms / static_cast<double>(pass.calls));
  result.epochs.push_back({.epoch = 1,
                           .steps = times.steps,
                           .samples = times.steps * pass.calls * spec.batch_size,
                           .complete = times.steps == pass.steps(),
                           .data_s = times.data_s,
                           .compute_s = times.compute_s,
                           .other_s = times.wall_s - times.data_s - times.compute_s,
                           .train_s = times.wall_s});
  if (interrupts() > 0) result.status = Status::interrupted;
  summarise(result);
  warn_of_noise(result, io::cpu_usage().since(before), times.wall_s, 1, std::min<int64_t>(3, *spec.steps));
  result.summary.peak_memory_bytes = io::peak_resident_bytes();
}

}  // namespace bench
