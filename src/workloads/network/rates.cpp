#include "bench/ops/ops.h"
#include "measure/ceilings.h"
#include "measure/peaks.h"
#include "results/published/limits.h"
#include "run.h"

namespace bench {

/// LibTorch's operators on a CPU do all the products that are counted, or are too slow for it to matter.
double least_flops_share(const Setup& setup, const Run& run) {
  const int64_t flops = run.result.model.flops_per_sample;
  if (flops == 0 || (!setup.spec.tuned() && run.device.runs_host_kernels())) return 1;
  // A layer's three products, on four rows for a sample, in place of autograd's eighteen.
  if (std::ranges::count(run.result.optimisations, ops::kForwardLaplacian) > 0) return 12.0 / 18;
  int64_t avoidable = 0;
  for (const auto& [module, layer] : setup.probe.shapes) avoidable += layer.avoidable_flops;
  return 1 - static_cast<double>(avoidable) / static_cast<double>(flops);
}

void rate_work(const Run& run, const Setup& setup) {
  Result& result = run.result;
  rate_arithmetic(result, std::nullopt);
  Summary& summary = result.summary;
  if (!summary.samples_per_s) return;
  if (std::ranges::count(result.optimisations, ops::kForwardLaplacian) > 0) {
    add_note(result.notes, "fewer_flops",
             "FLOPs count autograd's second derivatives; carrying them forward needs two thirds of those");
  }
  rate_against_peak(result);
  result.most_samples_per_s = published::most_samples_per_s(result, least_flops_share(setup, run));
  published::warn_if_above_peak(result);
  if (const Reading tokens = real_tokens_per_sample(setup.data, setup.spec, result.epochs)) {
    summary.tokens_per_s = *summary.samples_per_s * *tokens;
    summary.padding_share = 1 - *tokens / static_cast<double>(*setup.data.tokens_per_sample);
  }
  if (const auto bytes = setup.network->facts.bytes_per_flop)
    summary.modelled_bytes_per_s = *summary.flops_per_s * *bytes;
}

}  // namespace bench
