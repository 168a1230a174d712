#include "bench/report/cases.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "bench/core/suite.h"
#include "bench/core/text.h"
#include "bench/report/table.h"
#include "bench/stats/summary.h"

namespace bench::report {

const Result& Case::typical() const {
  const auto found = std::ranges::find_if(runs, [](const Result* run) { return !run->model.title.empty(); });
  return found != runs.end() ? **found : *runs.front();
}

std::optional<double> speed_of(const Result& run) {
  const double speed = run.summary.samples_per_s.value_or(0);
  return run.finished() && std::isfinite(speed) && speed > 0 ? std::optional(speed) : std::nullopt;
}

std::vector<double> Case::speeds() const {
  std::vector<double> speeds;
  for (const Result* run : runs) {
    if (const auto speed = speed_of(*run)) speeds.push_back(*speed);
  }
  return speeds;
}

Reading Case::median(Reading Summary::* figure) const {
  std::vector<double> values;
  for (const Result* run : runs) {
    if (!speed_of(*run)) continue;
    if (!(run->summary.*figure)) return std::nullopt;
    values.push_back(*(run->summary.*figure));
  }
  return values.empty() ? Reading() : stats::median(values);
}

bool Case::failed() const {
  return std::ranges::any_of(
      runs, [](const Result* run) { return !speed_of(*run) && run->status != Status::interrupted; });
}

std::vector<Case> cases_of(const Runs& runs) {
  std::vector<Case> cases;
  std::map<std::string, size_t> positions;
  for (const Result& run : runs) {
    const auto [entry, added] = positions.emplace(to_json(run.spec), cases.size());
    if (added) cases.emplace_back();
    cases[entry->second].runs.push_back(&run);
  }
  return cases;
}

std::vector<Spec> specs_of(const std::vector<Case>& cases) {
  std::vector<Spec> specs(cases.size());
  std::ranges::transform(cases, specs.begin(), &Case::spec);
  return specs;
}

std::map<std::string, std::string> values_of(const Spec& spec) {
  std::map<std::string, std::string> values;
  for (const Field& field : fields_of(spec)) values[field.name] = field.text();
  return values;
}

FieldNames distinguishing_fields(const std::vector<std::vector<Spec>>& groups, FieldNames fields,
                                 const FieldNames& excluded) {
  std::vector<std::pair<size_t, std::map<std::string, std::string>>> specs;
  for (size_t group = 0; group < groups.size(); ++group) {
    for (const Spec& spec : groups[group]) specs.emplace_back(group, values_of(spec));
  }
  const auto distinct = [&] {
    std::set<std::vector<std::string>> keys;
    for (const auto& [group, values] : specs) {
      std::vector<std::string> key = {std::to_string(group)};
      for (const std::string& field : fields) key.push_back(values.at(field));
      keys.insert(key);
    }
    return keys.size();
  };
  size_t count = distinct();
  for (const Field& field : fields_of(Spec())) {
    if (count == specs.size() || std::ranges::count(excluded, field.name) > 0) continue;
    fields.push_back(field.name);
    const size_t with_field = distinct();
    if (with_field == count) fields.pop_back();
    count = with_field;
  }
  return fields;
}

std::string describe(const Spec& spec, const FieldNames& fields) {
  static const std::set<std::string> self_evident = {"command", "model",     "data",      "device",
                                                     "engine",  "precision", "optimizer", "method"};
  std::vector<std::string> words;
  for (const Field& field : fields_of(spec)) {
    if (std::ranges::count(fields, field.name) == 0 || field.text().empty()) continue;
    const std::string word = field.name + "=" + field.text();
    if (fields.size() > 3 && (word == "ranks=1" || word == "scaling=strong" || word == "independent=false"))
      continue;
    if (field.name == "optimizer" && !spec.trains()) continue;
    words.push_back(self_evident.contains(field.name) ? field.text() : word);
  }
  return join(words, " ");
}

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

std::string interval_text(const std::optional<stats::Interval>& interval) {
  return interval ? rate(interval->low) + " to " + rate(interval->high) : "-";
}

std::optional<Score> score_of(const Runs& runs) {
  const std::vector<Case> cases = cases_of(runs);
  for (const Suite* suite : {&kFullSuite, &kQuickSuite}) {
    const auto counts = [&](const Case& one) { return one.spec().suite == suite->version && !one.failed(); };
    if (cases.size() != suite->entries.size() || !std::ranges::all_of(cases, counts)) continue;
    std::map<int64_t, std::vector<double>> by_round;
    for (const Result& run : runs) {
      if (const auto speed = speed_of(run)) by_round[run.repeat].push_back(*speed);
    }
    Score score{.suite = suite->version};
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

}  // namespace bench::report
