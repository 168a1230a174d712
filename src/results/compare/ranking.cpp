#include "ranking.h"

#include <cmath>

#include "base/stats/change_points.h"
#include "base/stats/summary.h"
#include "bench/base/ranges.h"
#include "contests.h"

namespace bench {
namespace {

using Parts = std::vector<const Contest::Part*>;

/// With fewer files, their spread says too little, and the newest one's rounds stand for the machine.
constexpr size_t kLeastPooledFiles = 3;

std::vector<double> figures_of(const Contest::Part& part, Measure measure, Reading price = {}) {
  const auto figure_of = [&](const Result& run) -> Reading {
    if (measure == Measure::money) return price ? run.samples_per_price(*price) : std::nullopt;
    if (measure == Measure::speed) return speed_of(run);
    return run.telemetry.joules_per_sample > 0.0 ? Reading(1 / *run.telemetry.joules_per_sample)
                                                 : std::nullopt;
  };
  return mapped(rounds_of(part.cases, figure_of), [](const auto& round) { return round.second; });
}

/// Rounds of one file share that hour's luck, so several files count as one value each.
std::vector<double> figures_of(const Parts& parts, Measure measure, Reading price) {
  if (parts.size() == 1) return figures_of(*parts[0], measure, price);
  std::vector<double> means;
  for (const Contest::Part* part : parts) {
    const std::vector<double> rounds = figures_of(*part, measure, price);
    if (!rounds.empty()) means.push_back(stats::geometric_mean(rounds));
  }
  return means;
}

const Result& run_of(const Contest::Part& part) { return part.cases[0].typical(); }

std::set<std::string> warnings_of(const Parts& parts) {
  std::set<std::string> warnings;
  for (const Contest::Part* part : parts) {
    warnings.insert(part->warnings.begin(), part->warnings.end());
    for (const Case& one : part->cases) warnings.merge(one.warnings());
  }
  return warnings;
}

Trend trend_of(const Contest& contest, const Parts& dated) {
  Trend trend{.machine = dated[0]->machine,
              .work = contest.work,
              .unit = contest.unit,
              .warnings = warnings_of(dated)};
  std::vector<double> speeds;
  std::vector<double> errors;  // of the files' means
  for (const Contest::Part* part : dated) {
    const std::vector<double> rounds = figures_of(*part, Measure::speed);
    trend.points.push_back({part->side, date_of(*part->side),
                            speeds.emplace_back(stats::geometric_mean(rounds)),
                            stats::geometric_mean_interval(rounds)});
    if (rounds.size() < 2) continue;
    const auto logs = mapped(rounds, [](double speed) { return std::log(speed); });
    errors.push_back(std::sqrt(stats::variance(logs) / static_cast<double>(rounds.size())));
  }
  std::vector<size_t> ends = stats::change_points(speeds, errors.empty() ? 0 : stats::median(errors));
  ends.push_back(speeds.size());
  size_t first = 0;
  for (const size_t end : ends) {
    const double level = stats::geometric_mean(std::span(speeds).subspan(first, end - first));
    if (first > 0) {
      trend.changes.push_back({first, level / trend.points[first - 1].level,
                               differences_of(run_of(*dated[first - 1]), run_of(*dated[first]))});
    }
    for (; first < end; ++first) trend.points[first].level = level;
  }
  return trend;
}

/// The files that show the machine as it is now: since its last change, with the software and settings of its
/// newest. Adds its trend, if it has one.
Parts current_parts(const Contest& contest, Parts parts, std::vector<Trend>& trends) {
  Parts dated = parts;
  std::erase_if(dated, [](const Contest::Part* part) { return date_of(*part->side).empty(); });
  if (dated.size() >= stats::kLeastSeries) {
    const Trend& trend = trends.emplace_back(trend_of(contest, dated));
    if (!trend.changes.empty())
      parts.assign(dated.begin() + static_cast<std::ptrdiff_t>(trend.changes.back().first), dated.end());
  }
  const Contest::Part* newest = parts.back();
  std::erase_if(parts, [&](const Contest::Part* part) {
    return part != newest && !differences_of(run_of(*part), run_of(*newest)).empty();
  });
  return parts.size() < kLeastPooledFiles ? Parts{newest} : parts;
}

/// Every pair is tested, and the tests share the 5% chance of a false alarm.
std::vector<Place> places_of(const std::map<size_t, std::vector<double>>& figures) {
  auto places = mapped(figures, [](const auto& entry) {
    return Place{.machine = entry.first,
                 .value = stats::geometric_mean(entry.second),
                 .interval = stats::geometric_mean_interval(entry.second),
                 .figures = entry.second};
  });
  std::ranges::stable_sort(places, std::greater(), &Place::value);
  const int64_t count = std::ssize(places);
  for (Place& place : places) place.worst = count;
  for (auto above = places.begin(); above != places.end(); ++above) {
    for (auto below = above + 1; below != places.end(); ++below) {
      if (stats::are_apart(figures.at(above->machine), figures.at(below->machine),
                           {count * (count - 1) / 2})) {
        --above->worst;
        ++below->best;
      } else {
        above->level_with.push_back(below->machine);
        below->level_with.push_back(above->machine);
      }
    }
  }
  return places;
}

Ranking ranking_of(const Contest& contest, Standings& standings) {
  Ranking ranking{contest.work, contest.unit, contest.cases_left_out};
  std::map<size_t, Parts> by_machine;
  for (const Contest::Part& part : contest.parts) {
    if (part.obstacle.empty()) {
      by_machine[part.machine].push_back(&part);
    } else {
      ranking.absences.push_back({part.machine, part.side, part.obstacle});
    }
  }
  std::map<Measure, std::map<size_t, std::vector<double>>> figures;
  for (const auto& [machine, all] : by_machine) {
    for (const Contest::Part* part : std::span(all).first(all.size() - 1))
      ranking.older.push_back(part->side);
    const Parts parts = current_parts(contest, all, standings.trends);
    ranking.bases[machine] = {parts.back()->side, &run_of(*parts.back()), parts.size(), warnings_of(parts),
                              parts.back()->cases};
    const std::optional<Price>& price = standings.machines[machine].price;
    if (price && !price->currency.empty()) ranking.currencies.insert(price->currency);
    for (const Measure measure : kMeasures) {
      const std::vector<double> own =
          figures_of(parts, measure, price ? Reading(price->hourly) : std::nullopt);
      if (!own.empty()) figures[measure][machine] = own;
    }
  }
  if (ranking.currencies.size() > 1) figures.erase(Measure::money);
  for (const auto& [measure, by_entrant] : figures) ranking.places[measure] = places_of(by_entrant);
  return ranking;
}

}  // namespace

stats::Judgement judge_places(const Place& worse, const Place& better, size_t places) {
  return stats::judge_independent(worse.figures, better.figures,
                                  {static_cast<int64_t>(places * (places - 1) / 2)});
}

size_t Ranking::entrants() const {
  std::set<size_t> machines;
  for (const auto& entry : bases) machines.insert(entry.first);
  for (const Absence& absence : absences) machines.insert(absence.machine);
  return machines.size();
}

bool Standings::ranks_machines() const {
  if (rankings.empty() || rankings[0].entrants() < 2) return false;
  return rankings[0].entrants() > 2 || rankings[0].places.size() > 1 || !rankings[0].currencies.empty() ||
         std::ranges::any_of(machines,
                             [](const Entrant& one) { return one.sides.size() > 1 || !one.health.empty(); });
}

bool Standings::has(Outcome outcome) const {
  return std::ranges::any_of(machines, [&](const Entrant& one) { return !one.checks(outcome).empty(); }) ||
         std::ranges::any_of(other_health,
                             [&](const HealthFile* one) { return !one->report.names_of(outcome).empty(); });
}

Standings standings_of(const std::vector<Side>& sides, const std::vector<HealthFile>& health,
                       const FieldNames& vary) {
  Standings standings{machines_of(sides, health, vary)};
  for (const Contest& contest : contests_of(standings.machines, vary)) {
    Ranking ranking = ranking_of(contest, standings);
    if (!ranking.bases.empty()) standings.rankings.push_back(std::move(ranking));
  }
  std::ranges::stable_sort(standings.rankings, std::greater(), &Ranking::entrants);
  for (const HealthFile& file : health) {
    if (std::ranges::none_of(standings.machines,
                             [&](const Entrant& one) { return one.is_subject_of(file.report); }))
      standings.other_health.push_back(&file);
  }
  return standings;
}

}  // namespace bench
