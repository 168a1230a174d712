#include "base/stats/summary.h"

#include <algorithm>

#include "base/files/limits.h"
#include "summary.h"

namespace bench {

std::vector<double> whole_steps_ms(const Result& result) {
  std::vector<double> steps_ms;
  if (result.step_ms.empty()) return steps_ms;  // a worker that was killed leaves only its epochs
  const Spec& spec = result.spec;
  const int64_t whole =
      Shard{0, spec.independent ? spec.ranks : 1}.count(spec.global_batch()) * spec.accumulate;
  int64_t step = 0;
  int64_t end = 0;
  for (const Epoch& epoch : result.epochs) {
    const bool ends_short = epoch.samples < epoch.steps * whole;
    for (end += epoch.steps; step < end; step += result.step_stride) {
      if (!ends_short || step + 1 < end) steps_ms.push_back(result.step_ms.at(step / result.step_stride));
    }
  }
  return steps_ms;
}

void thin_steps(Result& result) {
  constexpr size_t kFactor = 3;  // much in a loop recurs at powers of two
  for (; result.step_ms.size() > io::kMaxKeptSteps; result.step_stride *= kFactor) {
    for (std::vector<double>* series : {&result.step_ms, &result.step_loss, &result.latency_ms}) {
      size_t kept = 0;
      for (size_t at = 0; at < series->size(); at += kFactor) (*series)[kept++] = (*series)[at];
      series->resize(kept);
    }
  }
}

void summarise(Result& result) {
  Summary& summary = result.summary;
  const auto add = [](Reading& total, Reading value) {
    if (value) total = total.value_or(0) + *value;
  };
  for (const Epoch& epoch : result.epochs) {
    summary.samples += epoch.samples;
    summary.steps += epoch.steps;
    add(summary.data_s, epoch.data_s);
    add(summary.transfer_s, epoch.transfer_s);
    add(summary.compute_s, epoch.compute_s);
    add(summary.comm_s, epoch.comm_s);
    add(summary.other_s, epoch.other_s);
    add(summary.train_s, epoch.train_s);
    add(summary.test_s, epoch.test_s);
    if (const Reading target = result.spec.target_accuracy;
        target && !summary.time_to_target_s && epoch.test_accuracy >= target) {
      summary.time_to_target_s = summary.train_s;
    }
    summary.best_train_accuracy = std::max(summary.best_train_accuracy, epoch.train_accuracy);
    summary.best_test_accuracy = std::max(summary.best_test_accuracy, epoch.test_accuracy);
    // A few steps at the start of an epoch say less than the whole epoch before them.
    if (epoch.complete || epoch.epoch == 1) summary.train_metric = epoch.train_metric;
    if (epoch.valid_metric) summary.valid_metric = epoch.valid_metric;
    if (epoch.test_metric) summary.test_metric = epoch.test_metric;
  }
  if (!result.latency_ms.empty()) {
    summary.latency_ms_p50 = stats::median(result.latency_ms);
    summary.latency_ms_p95 = stats::quantile(result.latency_ms, 0.95);
    summary.latency_ms_p99 = stats::quantile(result.latency_ms, 0.99);
  }
  if (summary.train_s) summary.samples_per_s = static_cast<double>(summary.samples) / *summary.train_s;
  if (const std::vector<double> steps_ms = whole_steps_ms(result); !steps_ms.empty()) {
    summary.step_ms_median = stats::median(steps_ms);
    summary.step_ms_p95 = stats::quantile(steps_ms, 0.95);
  }
}

}  // namespace bench
