#include <fmt/format.h>

#include <algorithm>

#include "base/stats/summary.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "results/formats/formats.h"
#include "view.h"
#include "wording.h"

namespace bench::report {
namespace {

bool is_judged(const Result& run) { return traits_of(run.spec).trains && !run.has_note(kNotJudged); }

bool learned(const Case& one) {
  return one.speed() && !one.failed() && std::ranges::all_of(one.runs, [](const Result* run) {
           return !speed_of(*run) || run->summary.learned || !is_judged(*run);
         });
}

/// Among cases of one model and data set.
std::string recommendation(std::vector<Case> rivals, const FieldNames& fields) {
  const std::optional<double> target = rivals[0].spec().target_accuracy;
  FieldNames shape = parameter_names(specs_of(rivals));
  std::erase_if(shape, [&](const std::string& name) { return !contains(fields, name); });
  shape.emplace_back("model");
  const std::string model = describe(rivals[0].spec(), shape);
  const auto merits = [&](const Case& one) {  // the more the better
    std::vector<double> values;
    for (const Result* run : one.runs) {
      if (speed_of(*run))
        values.push_back(target ? 1 / run->summary.time_to_target_s.value_or(INFINITY) : *speed_of(*run));
    }
    return values;
  };
  const bool mistimed = std::ranges::all_of(
      rivals, [](const Case& one) { return !one.speed() && one.warnings().contains(kExceedsPeak); });
  if (mistimed) return fmt::format("No {} case is recommended, since the timing is wrong.", model);
  std::erase_if(rivals, [&](const Case& one) {
    return !learned(one) || (target && !one.median(&Summary::time_to_target_s));
  });
  if (rivals.empty()) {
    return fmt::format("No {} case {}, so none is recommended.", model,
                       target ? fmt::format("reached {:g}%", *target) : "learned");
  }
  std::ranges::stable_sort(rivals, std::greater(),
                           [&](const Case& one) { return stats::geometric_mean(merits(one)); });
  std::string text = fmt::format("{}: {}",
                                 target                           ? fmt::format("First to {:g}%", *target)
                                 : is_judged(rivals[0].typical()) ? "Fastest that learned"
                                                                  : "Fastest",
                                 describe(rivals[0].spec(), fields) + warnings_text(rivals[0].warnings()));
  if (rivals.size() > 1) {
    const stats::Rules rules{.comparisons = std::ssize(rivals) - 1};
    if (stats::judge_independent(merits(rivals[1]), merits(rivals[0]), rules).verdict !=
        stats::Verdict::faster) {
      text += fmt::format(", but not clearly ahead of {} (a higher --repeat may tell)",
                          describe(rivals[1].spec(), fields));
    }
  }
  return text + ".";
}

/// One case for all that differ only in their seeds, since a lucky seed is nothing to recommend.
std::vector<Case> over_seeds(const std::vector<Case>& cases) {
  std::vector<Case> merged;
  std::map<std::string, size_t> positions;
  for (const Case& one : cases) {
    Spec spec = one.spec();
    spec.seed = 0;
    const auto [entry, added] = positions.emplace(to_json(spec), merged.size());
    Case& all = added ? merged.emplace_back() : merged[entry->second];
    all.runs.insert(all.runs.end(), one.runs.begin(), one.runs.end());
    all.duplicates += one.duplicates;
  }
  return merged;
}

/// Each seed counts once, however often it was repeated.
std::optional<std::string> spread_over_seeds(const Case& all, const FieldNames& fields) {
  std::map<int64_t, Case> by_seed;
  for (const Result* run : all.runs) by_seed[run->spec.seed].runs.push_back(run);
  if (by_seed.size() < 2 || !traits_of(all.spec()).trains) return std::nullopt;
  std::vector<double> values;
  std::map<Status, int64_t> troubles = {{Status::stalled, 0}};
  for (const auto& [seed, one] : by_seed) {
    if (const Reading value = one.median(quality_of(one))) values.push_back(*value);
    if (one.typical().status != Status::ok) ++troubles[one.typical().status];
  }
  std::string text = trim(describe(all.spec(), fields.empty() ? FieldNames{"model"} : fields) +
                          fmt::format(" over {} seeds:", by_seed.size()));
  if (!values.empty()) {
    const MetricStyle metric = metric_style(all.typical());
    text += fmt::format(
        " median {}{} {} {}{} ({} to {}),", all.typical().model.metric == "accuracy" ? "best " : "",
        has_test_pass(all.spec()) ? "test" : "train", metric.title, metric.text(stats::median(values)),
        metric.unit, metric.text(std::ranges::min(values)), metric.text(std::ranges::max(values)));
  }
  for (const auto& [status, count] : troubles) text += fmt::format(" {} {},", count, to_string(status));
  text.back() = '.';
  return text;
}

std::vector<std::string> suite_lines(const std::vector<Case>& cases) {
  std::vector<std::string> lines;
  for (const Score& score : attempted_scores(cases)) {
    if (score.obstacle.empty()) {
      lines.push_back(fmt::format("{} {} (suite {}; 95% interval {}){}", capitalised(score.name()),
                                  rate(score.value), score.suite, interval_text(score.interval),
                                  warnings_text(score.warnings)));
    } else if (!score.engine.empty()) {
      lines.push_back(fmt::format("No {}: {}.", score.name(), score.obstacle));
    }
  }
  if (lines.empty()) return {"No score: it needs a whole round of the suite, and no failures."};
  for (const Case& one : cases) {
    const Spec& spec = one.spec();
    const std::optional<Scaling> scaling = scaling_of(one, cases);
    if (spec.ranks == 1) continue;
    lines.push_back(
        fmt::format("Scaling of {} over {} GPUs: {}", spec.model, spec.ranks,
                    scaling ? fmt::format("{:.2f}x one GPU, an efficiency of {:.0f}%{}", scaling->speed_up,
                                          100 * scaling->efficiency, warnings_text(one.warnings()))
                            : "not measured"));
  }
  return lines;
}

}  // namespace

Reading Summary::* quality_of(const Case& one) {
  const bool tested = has_test_pass(one.spec());
  if (one.typical().model.metric != "accuracy")
    return tested ? &Summary::test_metric : &Summary::train_metric;
  return tested ? &Summary::best_test_accuracy : &Summary::best_train_accuracy;
}

std::vector<std::string> conclusions(const std::vector<Case>& cases, const FieldNames& fields) {
  if (const View* view = traits_of(cases[0].spec()).view) return view->conclusions(cases);
  if (cases[0].spec().suite) return suite_lines(cases);
  FieldNames task =
      parameter_names(specs_of(cases));  // a smaller network is no faster way to run a larger one
  task.insert(task.end(), {"command", "model", "data"});
  std::map<std::string, std::vector<Case>> by_work;
  const FieldNames others = without(fields, {"seed"});
  std::vector<std::string> lines;
  for (const Case& one : over_seeds(cases)) {
    by_work[describe(one.spec(), task)].push_back(one);
    if (const auto line = spread_over_seeds(one, others)) lines.push_back(*line);
  }
  for (const auto& [work, rivals] : by_work) {
    if (rivals.size() > 1) lines.push_back(recommendation(rivals, others));
  }
  return lines;
}

}  // namespace bench::report
