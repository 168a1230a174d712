#include <cmath>

#include "answers.h"
#include "bench/base/ranges.h"
#include "results/suite.h"
#include "results/text/ranking_text.h"
#include "troubles.h"

namespace bench::report {
namespace {

Answer trend_answer(const Standings& standings, const Trend& trend) {
  const std::string& name = standings.machines[trend.machine].name;
  Answer answer{name + " shows no change in speed.", std::nullopt, {trend_text(standings, trend, {})}};
  if (trend.changes.empty()) return answer;
  const Trend::Change& last = trend.changes.back();
  answer.headline =
      fmt::format("{} became {:.0f}% {} on {}.", name, 100 * std::abs(last.ratio - 1),
                  last.ratio < 1 ? "slower" : "faster", trend.points[last.first].date.substr(0, 10));
  return answer;
}

/// A suite's second score needs a word only where it points to another machine. That of a suite that follows
/// it gets a line.
void add_rankings(const Standings& standings, std::vector<Answer>& answers) {
  const Ranking* before = nullptr;
  for (const Ranking* ranking : shown_rankings(standings)) {
    const Spec& spec = ranking->bases.begin()->second.run->spec;
    const bool same_suite = before != nullptr && spec.suite &&
                            main_suite_of(spec) == main_suite_of(before->bases.begin()->second.run->spec);
    if (same_suite && is_extra(spec)) {
      if (ranking->entrants() == 1) continue;
      const std::string among = ranking->entrants() < before->entrants()
                                    ? fmt::format(", which only {} of them ran", ranking->entrants())
                                    : "";
      answers.back().lines.push_back(
          fmt::format("By {}{}: {}", ranking->work, among, ranking_answer(standings, *ranking).headline));
    } else if (!same_suite || ranking->entrants() != before->entrants()) {
      answers.push_back(ranking_answer(standings, *(before = ranking)));
    } else if (pick_in(standings, *ranking).machine != pick_in(standings, *before).machine) {
      answers.back().lines.push_back("By " + ranking->work +
                                     " instead: " + ranking_answer(standings, *ranking).headline);
    }
  }
}

struct Subject {
  std::string name;
  const HealthReport* report;
  const Entrant* machine;
};

/// Where no ranking has a column for it.
void add_health(const Standings& standings, std::vector<Answer>& answers) {
  std::vector<Subject> subjects;
  for (const Entrant& machine : standings.machines) {
    for (const HealthFile* file : machine.health) subjects.push_back({machine.name, &file->report, &machine});
  }
  for (const HealthFile* file : standings.other_health)
    subjects.push_back({file->subject(), &file->report, nullptr});
  if (subjects.empty()) return;
  const auto has_failed = [](const Subject& one) { return !one.report->names_of(Outcome::failed).empty(); };
  const auto failures = std::ranges::count_if(subjects, has_failed);
  std::ranges::stable_partition(subjects, has_failed);
  const Subject& first = subjects[0];
  Answer answer = health_answer(*first.report, first.name);
  if (subjects.size() > 1) {
    Table table({"machine", "date", "health"}, 3);
    for (const Subject& one : subjects)
      table.add({one.name, one.report->date.substr(0, 10), health_cell({one.report})});
    answer = {failures > 0 ? answer.headline
                           : fmt::format("None of these {} checks found a failure.", subjects.size()),
              table};
  } else if (first.machine != nullptr && first.machine->sides.size() == 1 && standings.machines.size() == 1) {
    answers = {
        acceptance_answer(*first.report, first.name, first.machine->sides[0]->runs, first.machine->price)};
    return;
  }
  answers.insert(failures > 0 ? answers.begin() : answers.end(), answer);
}

}  // namespace

std::vector<Answer> standings_answers(const Standings& standings) {
  std::vector<Answer> answers;
  if (standings.ranks_machines()) add_rankings(standings, answers);
  for (const bool changed : {true, false}) {
    for (const Trend& trend : standings.trends) {
      if (trend.changes.empty() != changed) answers.push_back(trend_answer(standings, trend));
    }
  }
  if (standings.ranks_machines()) return answers;
  add_rankings(standings, answers);
  add_health(standings, answers);
  return answers;
}

}  // namespace bench::report
