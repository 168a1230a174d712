#include "ranking_text.h"

#include <cmath>

#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "comparison_text.h"
#include "health_text.h"

namespace bench::report {
namespace {

std::string hardware_text(const Result& run) {
  const Machine& machine = run.machine;
  if (run.spec.device.is_host()) return fmt::format("{}, {}", machine.cpu, cores_text(machine));
  if (run.spec.device.is_cpu())
    return fmt::format("{}, {}, {}", machine.cpu, cores_text(machine), counted(run.spec.threads, "thread"));
  return fmt::format("{} x {}, {}", machine.gpu_count, machine.gpu.value_or("GPU"), run.spec.precision);
}

std::string machine_line(const Entrant& machine, const Ranking::Basis& basis) {
  std::vector<std::string> parts = basis_of(machine, basis);
  parts.insert(parts.begin(), hardware_text(*basis.run));
  return fmt::format("{}: {}{}.", machine.name, join(parts, "; "), warnings_text(basis.warnings));
}

std::string other_work_line(const Entrant& machine, const Ranking& ranking) {
  const FieldNames unlike =
      unlike_fields(ranking.bases.begin()->second.run->spec, machine.sides.back()->runs[0].spec);
  const bool can_vary = ranking.unit == "score" ? contains(unlike, "device") : !unlike.empty();
  return fmt::format("{} is not ranked, since its work is not the others'{}.", machine.name,
                     contains(unlike, "suite") || !can_vary
                         ? ""
                         : ": " + unlike_text(ranking.unit == "score" ? FieldNames{"device"} : unlike));
}

/// With the time, if the day alone would not tell which file is meant.
std::string date_text(const Trend& trend, size_t point) {
  const std::string& date = trend.points[point].date;
  const auto same_day = std::ranges::count(trend.points, date.substr(0, 10),
                                           [](const Trend::Point& one) { return one.date.substr(0, 10); });
  return same_day == 1 ? date.substr(0, 10) : replace_all(replace_all(date, "T", " "), "Z", " UTC");
}

std::string change_text(const Trend& trend, const Trend::Change& change) {
  const Trend::Point& point = trend.points[change.first];
  const auto differences = mapped(change.differences, [](const Difference& one) {
    return fmt::format("{} went from {} to {}", one.name, one.a, one.b);
  });
  return fmt::format("{:.0f}% {} on {} ({}{}){}", 100 * std::abs(change.ratio - 1),
                     change.ratio < 1 ? "slower" : "faster", date_text(trend, change.first), point.side->name,
                     change.first + 1 == trend.points.size() ? ", the only file since" : "",
                     differences.empty() ? "" : ", when " + listed(differences));
}

}  // namespace

std::string title_of(Measure measure) {
  return std::array{"By speed", "By samples for the money", "By samples a joule"}.at(
      static_cast<size_t>(measure));
}

std::string place_text(const Place& place) {
  return place.best == place.worst ? std::to_string(place.best)
                                   : fmt::format("{} to {}", place.best, place.worst);
}

Table ranking_table(const Standings& standings, const Ranking& ranking, Measure measure) {
  const std::string unit = measure == Measure::speed   ? ranking.unit
                           : measure == Measure::money ? "samples/price"
                                                       : "samples/J";
  Table table({"place", "machine", unit, "95% interval", "of best"}, 2);
  const std::vector<Place>& places = ranking.places.at(measure);
  for (const Place& place : places) {
    const Entrant& machine = standings.machines[place.machine];
    table.add({place_text(place),
               machine.name + (machine.checks(Outcome::failed).empty() ? "" : " (failed health)"),
               rate(place.value), interval_text(place.interval),
               figure(100 * place.value / places[0].value, 0, "%")});
  }
  return table;
}

std::vector<std::string> basis_of(const Entrant& machine, const Ranking::Basis& basis) {
  std::vector<std::string> parts;
  if (machine.price) parts.push_back(price_text(*machine.price, *basis.run));
  if (machine.sides.size() > 1) {
    parts.push_back(
        fmt::format("from {} of its {} files",
                    basis.files == 1 ? basis.newest->name : fmt::format("{} recent ones", basis.files),
                    machine.sides.size()));
  }
  if (machine.hosts > 1)
    parts.push_back(fmt::format("its label joins {} hosts or containers", machine.hosts));
  if (const auto& source = basis.run->telemetry.source; basis.run->telemetry.joules_per_sample)
    parts.push_back(fmt::format("its energy is the {}'s alone", source == "RAPL" ? "CPU" : "GPU"));
  return parts;
}

std::string method_text(const Ranking& ranking, const Display& display) {
  const Spec& spec = ranking.bases.begin()->second.run->spec;
  std::string method = "Ranked by " + (display.markdown ? ranking.work : with_real_sizes(ranking.work, spec));
  if (ranking.cases_left_out > 0)
    method += ", without " + counted(static_cast<int64_t>(ranking.cases_left_out), "case") +
              " that not all could run or have";
  if (ranking.entrants() > 1 && display.full())
    method +=
        ". A range of places means that they are not apart with 95% confidence; more repeats may part them";
  method += ".";
  if (ranking.currencies.size() > 1) {
    return fmt::format("{} Prices in {} are not compared; give --price in one currency.", method,
                       listed({ranking.currencies.begin(), ranking.currencies.end()}));
  }
  return ranking.places.contains(Measure::money) ? method : method + " Give --price to rank for the money.";
}

std::vector<std::string> absences_text(const Standings& standings, const Ranking& ranking) {
  std::vector<std::string> lines;
  for (const Ranking::Absence& absence : ranking.absences) {
    const Entrant& machine = standings.machines[absence.machine];
    lines.push_back(
        ranking.bases.contains(absence.machine)
            ? fmt::format("{} of {} is left out: {}.", absence.side->name, machine.name, absence.obstacle)
            : fmt::format("{} is not ranked: {}.", machine.name, absence.obstacle));
  }
  for (size_t machine = 0; machine < standings.machines.size() && ranking.entrants() > 1; ++machine) {
    if (!ranking.bases.contains(machine) &&
        std::ranges::count(ranking.absences, machine, &Ranking::Absence::machine) == 0)
      lines.push_back(other_work_line(standings.machines[machine], ranking));
  }
  return lines;
}

std::vector<const Ranking*> shown_rankings(const Standings& standings) {
  std::vector<const Ranking*> shown;
  const bool ranks = standings.ranks_machines();
  for (const Ranking& ranking : standings.rankings) {
    if (ranking.entrants() > 1 ? ranks : !ranks && ranking.places.contains(Measure::money))
      shown.push_back(&ranking);
  }
  return shown;
}

std::string trend_text(const Standings& standings, const Trend& trend, const Display& display) {
  const Entrant& machine = standings.machines[trend.machine];
  const auto speeds = mapped(trend.points, &Trend::Point::speed);
  const auto changes =
      mapped(trend.changes, [&](const Trend::Change& one) { return change_text(trend, one); });
  const std::vector<std::string> failed = machine.checks(Outcome::failed);
  return fmt::format(
      "{} {}, going by {} in {} files from {} to {}{}.{}", machine.name,
      changes.empty()
          ? fmt::format("shows no change that stands out of its scatter ({} to {})",
                        display.rate(std::ranges::min(speeds)), display.rate(std::ranges::max(speeds)))
          : "became " + join(changes, "; then "),
      display.markdown ? trend.work : with_real_sizes(trend.work, trend.points[0].side->runs[0].spec),
      speeds.size(), trend.points.front().date.substr(0, 10), trend.points.back().date.substr(0, 10),
      display.warnings(trend.warnings),
      failed.empty() ? "" : " It failed its health check (" + join(failed, ", ") + ").");
}

std::vector<std::string> health_lines(const Standings& standings) {
  std::vector<std::string> lines;
  std::ptrdiff_t failures = 0;
  const auto add = [&](const std::string& subject, const HealthReport& report) {
    lines.insert(
        report.names_of(Outcome::failed).empty() ? lines.end() : lines.begin() + failures++,
        fmt::format("Health of {} on {}: {}", subject, report.date.substr(0, 10), health_verdict(report)));
  };
  for (const Entrant& machine : standings.machines) {
    for (const HealthFile* file : machine.health) add(machine.name, file->report);
  }
  for (const HealthFile* file : standings.other_health) {
    add(file->subject() + (standings.machines.empty() ? "" : ", which matches no machine here,"),
        file->report);
  }
  return lines;
}

std::string standings_text(const Standings& standings, const Display& display) {
  const bool markdown = display.markdown;
  std::vector<std::string> blocks;
  std::vector<std::string> findings = health_lines(standings);
  for (const Trend& trend : standings.trends) findings.push_back(trend_text(standings, trend, display));
  for (const Ranking* shown : shown_rankings(standings)) {
    const Ranking& ranking = *shown;
    std::vector<std::string> notes = {method_text(ranking, display)};
    for (const Place& place : ranking.places.at(Measure::speed))
      notes.push_back(machine_line(standings.machines[place.machine], ranking.bases.at(place.machine)));
    blocks.push_back(paragraph(notes, markdown) + paragraph(absences_text(standings, ranking), markdown));
    for (const auto& entry : ranking.places) {
      const Table table = ranking_table(standings, ranking, entry.first);
      blocks.push_back(title_of(entry.first) + (markdown ? "\n\n" : "\n") + table.shown(display));
    }
    if (ranking.entrants() > 1) findings.push_back(recommendation(standings, ranking));
  }
  if (!findings.empty()) blocks.push_back(paragraph(findings, markdown));
  return join(blocks, "\n");
}

}  // namespace bench::report
