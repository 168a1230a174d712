#include "cases.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/stats/summary.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "results/suite.h"

namespace bench {

namespace {

std::vector<double> figures_of(const Case& one, Reading Summary::* figure) {
  std::vector<double> values;
  for (const Result* run : one.runs) {
    if (!speed_of(*run)) continue;
    if (!(run->summary.*figure)) return {};
    values.push_back(*(run->summary.*figure));
  }
  return values;
}

std::map<std::string, int64_t> bounds_of(const Case& one) {
  std::map<std::string, int64_t> counts;
  for (const Result* run : one.runs) {
    if (speed_of(*run) && run->verdict) ++counts[run->verdict->bound];
  }
  return counts;
}

Score score_for(const Suite& suite, const std::string& engine, const std::vector<Case>& cases) {
  Score score{.suite = suite.version, .engine = engine, .extra = suite.follows != nullptr};
  const auto counts = [&](const auto& work) { return engine.empty() || work.engine == engine; };
  std::vector<std::string> failures;
  for (const Case& one : cases) {
    const Spec& spec = one.spec();
    if (spec.suite != suite.version || !counts(spec) || spec.ranks > 1 || spec.precision == Precision::fp8)
      continue;
    score.cases.push_back(one);
    score.warnings.merge(one.warnings());
    if (one.failed()) add_once(failures, one.spec().model + " " + one.failure());
    if (!one.speed() && one.warnings().contains(kExceedsPeak))
      add_once(failures, one.spec().model + " exceeds the GPU's peak");
  }
  score.obstacle = listed(failures);
  if (failures.empty() && std::ssize(score.cases) == std::ranges::count_if(suite.entries, counts))
    score.rounds = rounds_of(score.cases);
  if (score.rounds.empty()) {
    if (failures.empty()) score.obstacle = "it has no whole round";
    return score;
  }
  const auto rounds = mapped(score.rounds, [](const auto& round) { return round.second; });
  score.value = stats::geometric_mean(rounds);
  score.interval = stats::geometric_mean_interval(rounds);
  return score;
}

}  // namespace

const Result& Case::typical() const {
  const Reading centre = speed();
  const std::map<std::string, int64_t> bounds = bounds_of(*this);
  return *std::ranges::min(runs, {}, [&](const Result* run) {
    const auto own = speed_of(*run);
    return std::tuple(!own, run->model.title.empty(),
                      own && run->verdict ? -bounds.at(run->verdict->bound) : 0,
                      own ? std::abs(std::log(*own / *centre)) : 0);
  });
}

std::optional<double> speed_of(const Result& run) {
  const double speed = run.summary.samples_per_s.value_or(0);
  const bool counts = run.finished() && !run.timing_fault() && std::isfinite(speed) && speed > 0;
  return counts ? std::optional(speed) : std::nullopt;
}

// A run without an id is known by its times, which no other has to the nanosecond.
std::string identity_of(const Result& run) {
  const Summary& s = run.summary;
  return fmt::format("{} {} {} {} {} {}", run.run_id.value_or(""), run.case_id, s.samples_per_s.value_or(0),
                     s.train_s.value_or(0), s.startup_s.value_or(0), s.warmup_s.value_or(0));
}

bool has_gpu_run(const Runs& runs) {
  return std::ranges::any_of(runs, [](const Result& run) { return run.spec.device.is_gpu(); });
}

bool is_cut_short(const Runs& runs) {
  return std::ranges::any_of(runs, [&](const Result& run) {
    return run.status == Status::interrupted || run.planned_runs > std::ssize(runs);
  });
}

std::vector<double> Case::speeds() const { return figures_of(*this, &Summary::samples_per_s); }

Reading Case::rate(Reading Summary::* figure) const {
  const std::vector<double> values = figures_of(*this, figure);
  if (values.empty()) return std::nullopt;
  return values.size() == 1 ? values[0] : stats::geometric_mean(values);
}

Reading Case::median(Reading Summary::* figure) const {
  const std::vector<double> values = figures_of(*this, figure);
  return values.empty() ? Reading() : stats::median(values);
}

std::optional<std::string> Case::bound() const {
  const std::optional<Verdict>& verdict = typical().verdict;
  if (!verdict) return std::nullopt;
  const std::map<std::string, int64_t> bounds = bounds_of(*this);
  if (bounds.size() < 2) return verdict->bound;
  return fmt::format("{} ({} of {} runs)", verdict->bound, bounds.at(verdict->bound), speeds().size());
}

std::set<std::string> Case::warnings() const {
  std::set<std::string> codes;
  if (duplicates > 0) codes.insert("duplicate_runs");
  for (const Result* run : runs) {
    if (run->status != Status::ok) codes.insert(to_string(run->status));
    for (const Note& note : run->notes) {
      if (note.doubtful || note.code == "out_of_memory") codes.insert(note.code);
    }
  }
  return codes;
}

bool Case::failed() const {
  return std::ranges::any_of(runs, [](const Result* run) {
    return !speed_of(*run) && run->status != Status::interrupted && !(run->finished() && run->timing_fault());
  });
}

std::string Case::failure() const {
  return warnings().contains(kOutOfMemory) ? "does not fit in memory" : "failed";
}

std::vector<Case> cases_of(const Runs& runs) {
  std::vector<Case> cases;
  std::map<std::string, size_t> positions;
  std::set<std::pair<size_t, std::string>> seen;
  for (const Result& run : runs) {
    const auto [entry, added] = positions.emplace(to_json(run.spec), cases.size());
    Case& one = added ? cases.emplace_back() : cases[entry->second];
    if (seen.emplace(entry->second, identity_of(run)).second || !speed_of(run)) {
      one.runs.push_back(&run);
    } else {
      ++one.duplicates;
    }
  }
  return cases;
}

std::vector<Spec> specs_of(const std::vector<Case>& cases) { return mapped(cases, &Case::spec); }

std::optional<Scaling> scaling_of(const Case& one, const std::vector<Case>& cases) {
  const auto work = [](Spec spec) {
    if (spec.suite) spec.scaling = "weak";  // as its cases on several GPUs are; for one it means nothing
    spec.ranks = 1;
    spec.device = spec.device.unnumbered();
    return spec;
  };
  const Case* fewest = &one;
  bool swept = false;
  for (const Case& other : cases) {
    if (other.spec().ranks == one.spec().ranks || work(other.spec()) != work(one.spec())) continue;
    swept = true;
    if (other.spec().ranks < fewest->spec().ranks) fewest = &other;
  }
  if (!swept || !one.speed() || !fewest->speed()) return std::nullopt;
  const double speed_up = *one.speed() / *fewest->speed();
  return Scaling{
      speed_up, speed_up * static_cast<double>(fewest->spec().ranks) / static_cast<double>(one.spec().ranks)};
}

std::map<int64_t, double> rounds_of(const std::vector<Case>& cases,
                                    const std::function<Reading(const Result&)>& figure_of) {
  std::map<int64_t, std::vector<double>> by_round;
  for (const Case& one : cases) {
    std::map<int64_t, std::vector<double>> own;
    for (const Result* run : one.runs) {
      const double figure = speed_of(*run) ? figure_of(*run).value_or(0) : 0;
      if (std::isfinite(figure) && figure > 0) own[run->repeat].push_back(figure);
    }
    for (const auto& [repeat, figures] : own)
      by_round[repeat].push_back(figures.size() == 1 ? figures[0] : stats::geometric_mean(figures));
  }
  std::map<int64_t, double> rounds;
  for (const auto& [repeat, figures] : by_round) {
    if (figures.size() == cases.size()) rounds[repeat] = stats::geometric_mean(figures);
  }
  return rounds;
}

std::vector<Score> attempted_scores(const std::vector<Case>& cases) {
  const Suite* suite = cases.empty() ? nullptr : suite_of(cases[0].spec());
  if (suite != nullptr && suite->follows != nullptr) suite = suite->follows;
  if (suite == nullptr || std::ranges::any_of(cases, [&](const Case& one) {
        return main_suite_of(one.spec()) != suite->version;
      }))
    return {};
  if (!suite->large) return {score_for(*suite, "", cases)};
  std::vector scores = {score_for(*suite, "tuned", cases), score_for(*suite, "eager", cases)};
  const auto extra = std::ranges::find_if(cases, is_extra, &Case::spec);
  if (extra != cases.end()) scores.push_back(score_for(*suite_of(extra->spec()), "tuned", cases));
  return scores;
}

std::vector<Score> scores_of(const Runs& runs) {
  std::vector<Score> scores = attempted_scores(cases_of(runs));
  std::erase_if(scores, [](const Score& score) { return !score.obstacle.empty(); });
  return scores;
}

}  // namespace bench
