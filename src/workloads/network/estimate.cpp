// Says, before a long run begins, how long it will take.
#include "bench/base/text.h"
#include "measure/ceilings.h"
#include "run.h"
#include "size.h"

namespace bench {
namespace {

constexpr double kLongSeconds = 3600;
constexpr double kShortSeconds = 120;
// Below these, even the slowest CPU or GPU takes no hour, so its rate need not be known.
constexpr double kLeastCpuFlops = 2e13;
constexpr double kLeastGpuFlops = 3e15;

double matrix_flops_per_s(const Run& run, const Spec& spec) {
  Ceilings ceilings = saved_ceilings(run.result.machine, spec.threads)
                          .value_or(Ceilings{.machine = run.result.machine, .threads = spec.threads});
  const auto rate = [&] {
    return std::ranges::find(ceilings.matrix, spec.precision, &MatrixRate::precision);
  };
  if (rate() == ceilings.matrix.end()) add_matrix_rate(ceilings, run.device, spec.precision);
  return rate()->flops_per_s;
}

}  // namespace

void estimate_length(const Run& run, const Setup& setup, const Engine& engine) {
  const Spec& spec = setup.spec;
  if (setup.model.footprint == nullptr || run.request.search_bytes || !run.group.leads()) return;
  const auto count = static_cast<double>(setup.data.train.count());
  const double step = std::min(count, static_cast<double>(spec.step_samples()));
  double samples = spec.time || run.request.time_limit_s ? step : INFINITY;  // a step is never cut short
  if (spec.epochs) samples = std::min(samples, static_cast<double>(*spec.epochs) * count);
  if (spec.steps) samples = std::min(samples, static_cast<double>(*spec.steps) * step);
  const auto warmup = static_cast<double>(engine.warmup_steps());
  const double sample_flops =
      static_cast<double>(run.result.model.flops_per_sample) / static_cast<double>(spec.ranks);
  const double flops = (samples + warmup * step) * sample_flops;
  if (flops < (run.device.runs_host_kernels() ? kLeastCpuFlops : kLeastGpuFlops)) return;

  Snapshot draws(std::vector<torch::Tensor>{});  // measuring makes random matrices
  const double rate = matrix_flops_per_s(run, spec);
  draws.restore();
  if (flops / rate < kLongSeconds) return;
  // About half of the ceiling is usual.
  const double sample_s = 2 * sample_flops / rate;
  const double batch = std::clamp(std::floor(kShortSeconds / (warmup + 3) / sample_s),
                                  static_cast<double>(spec.ranks), static_cast<double>(spec.global_batch()));
  const double steps = std::max(3.0, std::floor(kShortSeconds / (batch * sample_s) - warmup));
  const std::string smaller =
      batch < step
          ? fmt::format(" --batch_size {:.0f}{}",
                        spec.scaling == "weak" ? std::floor(batch / static_cast<double>(spec.ranks)) : batch,
                        spec.accumulate > 1 ? " --accumulate 1" : "")
          : "";
  const std::string preset = smallest_preset(setup.model);
  add_note(run.result.notes, kLongRun,
           "this run needs {} or more, at the {} GFLOP/s that a matrix product reaches here; --steps "
           "{:.0f}{} takes about {}{}",
           duration_text(flops / rate), with_commas(rate / 1e9), steps, smaller,
           duration_text((steps + warmup) * batch * sample_s),
           preset.empty() || spec.parameter<std::string>(kPreset) == preset
               ? ""
               : ", and --preset " + preset + " is smaller");
}

}  // namespace bench
