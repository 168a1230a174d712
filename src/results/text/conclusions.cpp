#include <fmt/format.h>

#include <algorithm>

#include "base/stats/summary.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "sweep_text.h"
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

/// Cases of one model and data set, the best first: by their speed, or by how soon they reached a target.
class Rivals {
 public:
  Rivals(std::vector<Case> cases, bool by_target) : cases_(std::move(cases)), by_target_(by_target) {
    std::ranges::stable_sort(cases_, std::greater(),
                             [&](const Case& one) { return stats::geometric_mean(merits(one)); });
  }

  const Case& best() const { return cases_[0]; }

  /// "TITLE: NAME.", with how far it is ahead.
  std::string sentence(const std::string& title, const FieldNames& fields, const Display& display) const {
    const std::string text = title + ": " + describe(best().spec(), fields) +
                             (display.full() ? warnings_text(best().warnings()) : "");
    if (cases_.size() == 1) return text + ".";
    const std::string next = describe(cases_[1].spec(), fields);
    const stats::Judgement lead =
        stats::judge_independent(merits(cases_[1]), merits(best()), {std::ssize(cases_) - 1});
    if (lead.verdict != stats::Verdict::faster)
      return fmt::format("{}, but not clearly ahead of {} (a higher --repeat may tell).", text, next);
    return display.markdown ? text + "."
                            : fmt::format("{}, {}x as fast as {}.", text, ratio_text(lead.ratio), next);
  }

 private:
  /// The more the better.
  std::vector<double> merits(const Case& one) const {
    std::vector<double> values;
    for (const Result* run : one.runs) {
      if (speed_of(*run))
        values.push_back(by_target_ ? 1 / run->summary.time_to_target_s.value_or(INFINITY) : *speed_of(*run));
    }
    return values;
  }

  std::vector<Case> cases_;
  bool by_target_;
};

/// A run that was too short to learn still has a speed, so a person is told the fastest that did not stall.
std::vector<std::string> recommendations(const std::vector<Case>& cases, const FieldNames& fields,
                                         const Display& display) {
  const Spec& first = cases[0].spec();
  const std::optional<double> target = first.target_accuracy;
  FieldNames shape = parameter_names(specs_of(cases));
  std::erase_if(shape, [&](const std::string& name) { return !contains(fields, name); });
  shape.emplace_back("model");
  const std::string model = describe(first, shape);
  const bool mistimed = std::ranges::all_of(
      cases, [](const Case& one) { return !one.speed() && one.warnings().contains(kExceedsPeak); });
  if (mistimed) return {fmt::format("No {} case is recommended, since the timing is wrong.", model)};

  std::vector<Case> timed = cases;
  std::erase_if(timed, [](const Case& one) {
    return !one.speed() || one.failed() || one.warnings().contains("stalled");
  });
  std::vector<Case> good = cases;
  std::erase_if(good, [&](const Case& one) {
    return !learned(one) || (target && !one.median(&Summary::time_to_target_s));
  });
  std::string verdict = fmt::format("No {} case {}, so none is recommended.", model,
                                    target ? fmt::format("reached {:g}%", *target) : "learned");
  if (!good.empty()) {
    const Rivals rivals(good, target.has_value());
    const bool judged =
        is_judged(rivals.best().typical()) && (display.markdown || good.size() < cases.size());
    verdict = rivals.sentence(target   ? fmt::format("First to {:g}%", *target)
                              : judged ? "Fastest that learned"
                                       : "Fastest",
                              fields, display);
  }
  if (display.markdown || timed.empty() || (!good.empty() && (target || good.size() == timed.size())))
    return {verdict};
  const Rivals by_speed(timed, /*by_target=*/false);
  const std::string fastest = by_speed.sentence("Fastest", fields, display);
  if (target) return {verdict, fastest};
  return good.empty() || learned(by_speed.best()) ? std::vector{fastest} : std::vector{fastest, verdict};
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

std::string fp8_line(const Case& one, const std::vector<Case>& cases) {
  Spec spec = one.spec();
  spec.precision = Precision::bf16;
  const auto twin = std::ranges::find(cases, spec, &Case::spec);
  const std::string start = fmt::format("In fp8, outside the score, {} ", spec.model);
  if (one.failed()) return start + one.failure() + ".";
  if (twin == cases.end() || !twin->speed() || !one.speed()) return start + "has no ratio to bf16.";
  return fmt::format("{}runs at {}x its speed in bf16.", start, ratio_text(*one.speed() / *twin->speed()));
}

std::vector<std::string> suite_lines(const std::vector<Case>& cases, const Display& display) {
  std::vector<std::string> lines;
  for (const Score& score : attempted_scores(cases)) {
    if (score.obstacle.empty()) {
      const auto& interval = score.interval;
      lines.push_back(
          display.full()
              ? fmt::format("{} {} (suite {}; 95% interval {}){}", capitalised(score.name()),
                            rate(score.value), score.suite, interval_text(interval),
                            warnings_text(score.warnings))
              : fmt::format("{} {}{} in suite {}.", capitalised(score.name()), display.rate(score.value),
                            interval ? " (" + display.interval(interval) + ")" : "", score.suite));
    } else if (!score.engine.empty()) {
      lines.push_back(fmt::format("No {}: {}.", score.title(), score.obstacle));
    }
  }
  if (lines.empty()) return {"No score: it needs a whole round of the suite, and no failures."};
  for (const Case& one : cases) {
    const Spec& spec = one.spec();
    if (spec.precision == Precision::fp8) lines.push_back(fp8_line(one, cases));
    const std::optional<Scaling> scaling = scaling_of(one, cases);
    if (spec.ranks == 1) continue;
    lines.push_back(fmt::format(
        "Scaling of {} over {} GPUs: {}", spec.model, spec.ranks,
        scaling ? fmt::format("{:.2f}x one GPU, an efficiency of {:.0f}%{}", scaling->speed_up,
                              100 * scaling->efficiency, display.full() ? warnings_text(one.warnings()) : ".")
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

std::vector<std::string> conclusions(const std::vector<Case>& cases, const FieldNames& fields,
                                     const Display& display) {
  if (const View* view = traits_of(cases[0].spec()).view) return view->conclusions(cases);
  if (cases[0].spec().suite) return suite_lines(cases, display);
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
    if (rivals.size() > 1)
      std::ranges::move(recommendations(rivals, others, display), std::back_inserter(lines));
  }
  return lines;
}

}  // namespace bench::report
