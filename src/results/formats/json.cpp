#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "formats.h"
#include "results/text/comparison_text.h"
#include "results/text/ranking_text.h"
#include "results/text/wording.h"

namespace bench::report {
namespace {

using Json = nlohmann::ordered_json;

Json pair_of(const std::optional<stats::Interval>& interval) {
  return interval ? Json{interval->low, interval->high} : Json();
}

Json json_of(const Comparison& comparison) {
  Json cases = Json::array();
  for (const Comparison::Row& row : comparison.rows) {
    const stats::Judgement judgement = row.judgement.value_or(stats::Judgement{.ratio = NAN});
    cases.push_back({{"name", row.name},
                     {"a", row.a},
                     {"b", row.b},
                     {"ratio", judgement.ratio},
                     {"interval", pair_of(judgement.interval)},
                     {"verdict", outcome_text(row)},
                     {"more_repeats", judgement.more_repeats ? Json(*judgement.more_repeats) : Json()},
                     {"fails_gate", comparison.fails_gate(row)},
                     {"warnings", row.warnings}});
  }
  return {{"a", comparison.name_a},
          {"b", comparison.name_b},
          {"shared", comparison.shared},
          {"margin", comparison.margin()},
          {"cases", cases},
          {"differences", mapped(comparison.differences, &Difference::text)},
          {"warnings", comparison.warnings},
          {"fails_gate", comparison.fails_gate()}};
}

Json machine_json(const Entrant& machine) {
  return {{"name", machine.name},
          {"files", mapped(machine.sides, &Side::name)},
          {"price", machine.price ? machine.price->hourly : NAN},
          {"health_files", mapped(machine.health, &HealthFile::name)},
          {"failed_checks", machine.checks(Outcome::failed)},
          {"doubtful_checks", machine.checks(Outcome::doubtful)},
          {"currency",
           machine.price && !machine.price->currency.empty() ? Json(machine.price->currency) : Json()}};
}

Json ranking_json(const Standings& standings, const Ranking& ranking) {
  Json json = {
      {"work", ranking.work},
      {"recommendation", ranking.entrants() > 1 ? Json(recommendation(standings, ranking)) : Json()}};
  for (const Measure measure : kMeasures) {
    Json& places = json[std::array{"speed", "money", "energy"}.at(static_cast<size_t>(measure))] =
        Json::array();
    if (!ranking.places.contains(measure)) continue;
    for (const Place& place : ranking.places.at(measure)) {
      places.push_back({{"machine", standings.machines[place.machine].name},
                        {"value", place.value},
                        {"interval", pair_of(place.interval)},
                        {"places", {place.best, place.worst}},
                        {"warnings", ranking.bases.at(place.machine).warnings}});
    }
  }
  json["left_out"] = mapped(ranking.absences, [](const Ranking::Absence& absence) {
    return Json{{"file", absence.side->name}, {"reason", absence.obstacle}};
  });
  return json;
}

Json trend_json(const Standings& standings, const Trend& trend) {
  const auto point_json = [](const Trend::Point& point) {
    return Json{
        {"file", point.side->name}, {"date", point.date}, {"value", point.speed}, {"level", point.level}};
  };
  const auto change_json = [&](const Trend::Change& change) {
    const Trend::Point& point = trend.points[change.first];
    return Json{{"file", point.side->name}, {"date", point.date}, {"ratio", change.ratio}};
  };
  return {{"machine", standings.machines[trend.machine].name},
          {"work", trend.work},
          {"points", mapped(trend.points, point_json)},
          {"changes", mapped(trend.changes, change_json)}};
}

}  // namespace

std::string github_json(const Runs& runs) {
  auto entries = Json::array();
  const auto add = [&](const std::string& name, const std::string& unit, double value,
                       const std::optional<stats::Interval>& interval, const std::string& extra) {
    auto& entry = entries.emplace_back(Json{{"name", printable(name)}, {"unit", unit}, {"value", value}});
    if (interval) entry["range"] = fmt::format("± {:.1f}", (interval->high - interval->low) / 2);
    entry["extra"] = printable(extra);
  };
  // The action follows a series by its name, so a name holds all that defines the work, and no label. It
  // has no digest either, since a series is there to follow a file as it changes.
  const std::vector<Case> cases = cases_of(runs);
  FieldNames fields = work_fields(specs_of(cases));
  std::erase_if(fields, [](const std::string& field) { return field.ends_with("_digest"); });
  fields = distinguishing_fields({specs_of(cases)}, fields);
  for (const Case& one : cases) {
    if (!one.speed()) continue;
    add(describe(one.spec(), fields), traits_of(one.spec()).unit, *one.speed(), one.interval(),
        trim(fmt::format("geometric mean of {} on {} {}", one.speeds().size(), device_title(one.typical()),
                         one.spec().label)) +
            warnings_text(one.warnings()));
  }
  for (const Score& score : scores_of(runs)) {
    add(fmt::format("suite {} {} {}", score.suite, score.name(), runs[0].spec.device), "points", score.value,
        score.interval, device_title(runs[0]) + warnings_text(score.warnings));
  }
  return entries.dump(2) + "\n";
}

std::string comparisons_json(const std::vector<Comparison>& comparisons, const Standings& standings) {
  Json all = {{"comparisons", mapped(comparisons, json_of)}};
  if (!standings.machines.empty()) {
    all["machines"] = mapped(standings.machines, machine_json);
    all["rankings"] =
        mapped(standings.rankings, [&](const Ranking& one) { return ranking_json(standings, one); });
    all["trends"] = mapped(standings.trends, [&](const Trend& one) { return trend_json(standings, one); });
  }
  return all.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace bench::report
