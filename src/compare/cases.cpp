#include "bench/compare/cases.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "bench/core/ranges.h"
#include "bench/core/suite.h"
#include "bench/core/text.h"
#include "bench/stats/summary.h"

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
  const bool counts = run.finished() && !run.has_note(kPaused) && std::isfinite(speed) && speed > 0;
  return counts ? std::optional(speed) : std::nullopt;
}

// A run without an id is known by its times, which no other has to the nanosecond.
std::string identity_of(const Result& run) {
  const Summary& s = run.summary;
  return fmt::format("{} {} {} {} {} {}", run.run_id.value_or(""), run.case_id, s.samples_per_s.value_or(0),
                     s.train_s.value_or(0), s.startup_s.value_or(0), s.warmup_s.value_or(0));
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
    return !speed_of(*run) && run->status != Status::interrupted &&
           !(run->finished() && run->has_note(kPaused));
  });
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
    spec.ranks = 1;
    spec.device = split(spec.device, ':')[0];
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

std::optional<Score> score_of(const Runs& runs) {
  const std::vector<Case> cases = cases_of(runs);
  for (const Suite* suite : {&kFullSuite, &kQuickSuite}) {
    const auto counts = [&](const Case& one) { return one.spec().suite == suite->version && !one.failed(); };
    if (cases.size() != suite->entries.size() || !std::ranges::all_of(cases, counts)) continue;
    std::map<int64_t, std::vector<double>> by_round;
    Score score{.suite = suite->version};
    for (const Case& one : cases) {
      score.warnings.merge(one.warnings());
      for (const Result* run : one.runs) {
        if (const auto speed = speed_of(*run)) by_round[run->repeat].push_back(*speed);
      }
    }
    std::vector<double> rounds;
    for (const auto& [repeat, speeds] : by_round) {
      if (speeds.size() % cases.size() == 0)
        score.rounds[repeat] = rounds.emplace_back(stats::geometric_mean(speeds));
    }
    if (rounds.empty()) break;
    score.value = stats::geometric_mean(rounds);
    score.interval = stats::geometric_mean_interval(rounds);
    return score;
  }
  return std::nullopt;
}

}  // namespace bench
