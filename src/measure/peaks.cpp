#include "peaks.h"

#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "results/published/figures.h"

namespace bench {

void rate_against_peak(Result& result) {
  Summary& summary = result.summary;
  if (!result.machine.gpu || summary.flops_per_s.value_or(0) == 0) return;
  double total = 0;
  std::vector<std::string> sources;
  for (const std::string& gpu : result.ranks.empty() ? std::vector{*result.machine.gpu}
                                                     : mapped(result.ranks, &RankResult::hardware)) {
    const auto peak = published::figure_of(published::Kind::peak, gpu, result.spec.precision);
    if (!peak) return;
    total += peak->value;
    add_once(sources, peak->source);
  }
  summary.mfu = *summary.flops_per_s / total;
  summary.peak_flops_per_s = total;
  summary.peak_source = join(sources, "; ");
}

}  // namespace bench
