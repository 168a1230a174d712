#include "trial.h"

#include "bench/base/clock.h"
#include "check.h"
#include "ops/device/failure.h"
#include "ops/device/kernel_runner.h"
#include "save_handler.h"
#include "torch_settings.h"

namespace bench::ops {
namespace {

constexpr int kRaces = 3;
constexpr int kMostHalvings = 6;
constexpr double kLaunchLeadSeconds = 1e-4;

/// Times each launch on its way to the device.
class LaunchTimer : public KernelRunner {
 public:
  explicit LaunchTimer(KernelRunner& runner) : runner_(runner) {}
  Limits limits() override { return runner_.limits(); }
  double busy_s(const std::function<void()>& work, double lead_s) override {
    return runner_.busy_s(work, lead_s);
  }
  void release_memory() override { runner_.release_memory(); }
  void launch(const KernelLaunch& launch) override {
    times.push_back({launch.name, launch.bytes, busy_s([&] { runner_.launch(launch); }, kLaunchLeadSeconds)});
  }

  std::vector<LaunchTime> times;

 private:
  KernelRunner& runner_;
};

void race(const Implementation& one, const BoundOp& bound, torch::DeviceType device, KernelTrial& found) {
  KernelRunner& runner = *kernel_runner(device);
  const auto copy = [&](const Tensor& tensor) {
    return tensor.scalar_type() == torch::kByte || one.is_layer ? tensor : tensor.detach().clone();
  };
  for (const bool reference : {true, false}) {
    OpRun run(bound, copy, device, autocast_type(device), reference);
    run();
    const double began_s = steady_s();
    run();
    const double host_s = steady_s() - began_s;
    double best_s = INFINITY;
    for (int i = 0; i < kRaces; ++i)
      best_s = std::min(best_s, runner.busy_s([&] { run(); }, std::min(host_s, 0.05)));
    (reference ? found.library_s : found.kernel_s) = best_s;
    if (reference) continue;

    LaunchTimer timer(runner);
    const Scoped<KernelRunner*> timing(kernel_runner(device), &timer);
    run();
    found.launches = timer.times;
  }
}

BoundOp shortened(const BoundOp& bound, const Implementation& one, int halvings) {
  return [=, &one](const Copy& copy) {
    size_t index = 0;
    return bound([&](const Tensor& tensor) {
      const size_t number = index++;
      if (number == one.large_weight && !tensor.requires_grad()) return tensor;
      if (std::ranges::count(one.batched, number) == 0) return copy(tensor);
      return copy(tensor.narrow(0, 0, std::max<int64_t>(1, tensor.size(0) >> halvings)));
    });
  };
}

/// Without inputs, it is checked on its op's examples and not raced.
void judge(const Implementation& implementation, const Target& target, const BoundOp& bound,
           KernelTrial& found) {
  // float64 is slow on most GPUs, and beside 16 bits float32 is exact enough.
  Target typed = target;
  typed.autocast = autocast_type(target.device.type());
  const auto exact = torch::device(target.device).dtype(typed.autocast ? torch::kFloat : torch::kDouble);
  const Check check =
      bound ? compare(implementation, bound, typed, exact) : ops::check(implementation, typed);
  found.error = check.error;
  found.tolerance = check.tolerance;
  found.faulty = !check.holds();
  if (found.faulty) {
    found.reason =
        fmt::format("its results are off by {:.1e}, where {:.1e} is allowed", check.error, check.tolerance);
    return;
  }
  if (!bound) {
    found.used = true;
    found.reason = "there was too little memory to race it, or to check it at this size";
    return;
  }
  if (target.races) race(implementation, bound, target.device.type(), found);
  found.used = !target.races || *found.kernel_s < *found.library_s;
  if (!found.used) found.reason = "LibTorch is faster";
}

}  // namespace

void hold_trial(const Implementation& implementation, const Target& target, const BoundOp& bound,
                KernelTrial& found) {
  const Scoped<SaveHandler*> own_backward_passes(save_handler, nullptr);
  const int most_halvings = implementation.batched.empty() ? 0 : kMostHalvings;
  // Leaving a kernel out for want of memory would only make the run need more.
  for (int halvings = 0; halvings <= most_halvings + 1; ++halvings) {
    found.halvings = std::min(halvings, most_halvings);
    try {
      return judge(implementation, target,
                   halvings <= most_halvings ? shortened(bound, implementation, halvings) : BoundOp(), found);
    } catch (const Unsuited& error) {
      found.reason = error.what();
      return;
    } catch (const std::exception& error) {
      if (is_out_of_memory(error)) continue;
      found.faulty = true;
      found.reason = failure_text(error);
      return;
    }
  }
  found.reason = "there is too little memory to check it";
}

}  // namespace bench::ops
