#include "bench/stats/summary.h"

#include <fmt/format.h>

#include <algorithm>

#include "bench/run/loop.h"

namespace bench {

std::vector<double> whole_steps_ms(const Result& result) {
  std::vector<double> steps_ms;
  if (result.step_ms.empty()) return steps_ms;  // a worker that was killed leaves only its epochs
  auto first = result.step_ms.begin();
  for (const Epoch& epoch : result.epochs) {
    const bool ends_short = epoch.samples < epoch.steps * result.spec.batch_size;
    steps_ms.insert(steps_ms.end(), first, first + epoch.steps - (ends_short ? 1 : 0));
    first += epoch.steps;
  }
  return steps_ms;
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
    add(summary.other_s, epoch.other_s);
    add(summary.train_s, epoch.train_s);
    add(summary.test_s, epoch.test_s);
    if (const Reading target = result.spec.target_accuracy;
        target && !summary.time_to_target_s && epoch.test_accuracy >= target) {
      summary.time_to_target_s = summary.train_s;
    }
    summary.best_train_accuracy = std::max(summary.best_train_accuracy, epoch.train_accuracy);
    summary.best_test_accuracy = std::max(summary.best_test_accuracy, epoch.test_accuracy);
  }
  if (summary.train_s) summary.samples_per_s = static_cast<double>(summary.samples) / *summary.train_s;
  if (const std::vector<double> steps_ms = whole_steps_ms(result); !steps_ms.empty()) {
    summary.step_ms_median = stats::median(steps_ms);
    summary.step_ms_p95 = stats::quantile(steps_ms, 0.95);
  }
}

void judge_learning(Result& result, int64_t classes) {
  if (result.epochs.empty() || result.status == Status::diverged) return;
  // A few steps at the start of an epoch say less than the whole epoch before them.
  const bool cut_short = !result.epochs.back().complete && result.epochs.size() > 1;
  const Epoch& last = result.epochs[result.epochs.size() - (cut_short ? 2 : 1)];
  const double accuracy = last.test_accuracy.value_or(last.train_accuracy.value_or(0));
  // Always guessing MNIST's commonest digit scores 11.35%, so chance needs a margin.
  result.summary.learned = accuracy > 1.5 * 100 / static_cast<double>(classes);

  const Spec& spec = result.spec;
  const bool had_its_chance = last.complete && (!spec.limit || result.summary.steps >= 100);
  if (result.summary.learned || !had_its_chance || spec.data == "synthetic" || result.status != Status::ok)
    return;
  result.status = Status::stalled;
  result.notes.push_back(
      {"stalled",
       fmt::format("accuracy is still at chance ({:.1f}%) after epoch {}; try an --lr below {:g}, "
                   "a smaller --batch_size, or more --epochs",
                   accuracy, last.epoch, spec.lr),
       true});
}

}  // namespace bench
