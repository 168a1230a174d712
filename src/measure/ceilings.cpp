#include "ceilings.h"

#include <algorithm>

#include "backends/backends.h"
#include "base/interrupt.h"
#include "bench/device/device.h"
#include "bench/measure/monitor.h"
#include "bench/ops/ops.h"
#include "ops/fp8.h"
#include "ops/torch_settings.h"
#include "warnings.h"

namespace bench {
namespace {

/// The shortest that `work` takes in `budget_s` of tries. A ceiling is what the machine does undisturbed.
double best_s(Timeline& timeline, double budget_s, const Step& work) {
  double best = INFINITY;
  const double began_s = steady_s();
  for (int tries = 0; tries < 2 || steady_s() - began_s < budget_s; ++tries) {
    throw_if_interrupted();
    best = std::min(best, timeline.time(work));
  }
  return best;
}

double matrix_rate(Device& device, Timeline& timeline, Precision precision) {
  const auto type = autocast_for(precision).value_or(torch::kFloat);
  double rate = 0;
  // As large as is quick: an emulated precision can be a hundred times slower than a native one.
  for (int64_t size = 128; size <= 8192; size *= 2) {
    const torch::Tensor a =
        torch::randn({size, size}).to(device.handle(), type);  // zeros would draw less power
    const torch::Tensor b = a.clone();
    const double flops = 2 * std::pow(static_cast<double>(size), 3);
    const bool is_fp8 = precision == Precision::fp8;
    const ops::Fp8 left = is_fp8 ? ops::to_fp8(a, ops::kFp8Values) : ops::Fp8();
    const ops::Fp8 right = is_fp8 ? ops::to_fp8(b, ops::kFp8Values) : ops::Fp8();
    const Step product = [&] { is_fp8 ? ops::fp8_product(left, right, type) : torch::mm(a, b); };
    const double once_s = best_s(timeline, 0, product);
    const bool last = once_s > 0.02 || size == 8192;
    rate = std::max(rate, flops / std::min(once_s, best_s(timeline, last ? 0.6 : 0.1, product)));
    // The tuned engine's own product counts too, where the library's is not the machine's limit.
    if (device.runs_host_kernels() && !is_fp8) {
      const auto autocast = type != torch::kFloat ? std::optional(type) : std::nullopt;
      const Autocast in_precision(torch::kCPU, autocast);
      const torch::Tensor x = a.to(torch::kFloat);
      const torch::Tensor weight = x.clone();
      if (const auto own = ops::Selection({.autocast = autocast}).find(ops::linear, x, weight, {}))
        rate = std::max(rate, flops / best_s(timeline, last ? 0.6 : 0.1, [&] { own(x, weight, {}); }));
    }
    if (last) break;
  }
  return rate;
}

}  // namespace

/// The load on the host is no matter to a GPU's large products.
void add_matrix_rate(Ceilings& ceilings, Device& device, Precision precision) {
  const torch::NoGradGuard no_grad;
  Monitor monitor(device.open_sensor());
  const io::CpuUsage before = io::cpu_usage();
  const double began_s = steady_s();
  monitor.start();
  ceilings.matrix.push_back({precision, matrix_rate(device, *device.make_timeline(), precision)});
  monitor.stop();
  for (const Note& note : device.runs_host_kernels()
                              ? host_warnings(ceilings.machine, ceilings.threads,
                                              io::cpu_usage().since(before), steady_s() - began_s)
                              : monitor.warnings()) {
    if (std::ranges::count(ceilings.notes, note.code, &Note::code) == 0) ceilings.notes.push_back(note);
  }
}

Ceilings measure_ceilings(Device& device, int64_t threads, const std::vector<Precision>& precisions) {
  const torch::NoGradGuard no_grad;
  const std::unique_ptr<Timeline> timeline = device.make_timeline();
  Ceilings ceilings{.machine = describe_machine(device), .threads = threads};
  for (const Precision precision : precisions) {
    configure_process({.precision = precision, .threads = threads});
    add_matrix_rate(ceilings, device, precision);
  }

  constexpr int64_t kFloats = int64_t{64} << 20;  // 256 MiB, well past the caches
  const torch::Tensor host = device.host_buffer({kFloats}, torch::kFloat).fill_(1);
  const torch::Tensor source = host.to(device.handle());
  const torch::Tensor target = torch::empty_like(source);
  const auto bytes = static_cast<double>(host.nbytes());
  ceilings.memory_bytes_per_s =
      2 * bytes / best_s(*timeline, 0.5, [&] { target.copy_(source); });  // read and written
  if (!source.is_same(host)) {
    ceilings.transfer_bytes_per_s =
        bytes / best_s(*timeline, 0.3, [&] { target.copy_(host, /*non_blocking=*/true); });
  }

  constexpr int kLaunches = 500;
  const torch::Tensor tiny = target.narrow(0, 0, 1);
  const Step launch = [&] {
    for (int i = 0; i < kLaunches; ++i) tiny.neg_();
  };
  ceilings.launch_s = best_s(*timeline, 0.2, launch) / kLaunches;
  return ceilings;
}

}  // namespace bench
