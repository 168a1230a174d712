#include "bench/base/clock.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "html.h"
#include "results/text/health_text.h"
#include "results/text/ranking_text.h"

namespace bench::report {
namespace {

constexpr size_t kMostBars = 24;

std::string table_html(const Table& table, const char* kind) {
  std::string html = fmt::format("<table class=\"{}\">\n", kind);
  for (const auto& row : table.rows()) {
    html += "<tr>";
    for (const std::string& cell : row) html += element(&row == table.rows().data() ? "th" : "td", cell);
    html += "</tr>\n";
  }
  return html + "</table>\n";
}

std::string ranking_chart(const Standings& standings, const Ranking& ranking, Measure measure) {
  const std::vector<Place>& places = ranking.places.at(measure);
  const auto bars =
      mapped(std::span(places).first(std::min(places.size(), kMostBars)), [&](const Place& place) {
        return Bar{place_text(place) + ": " + standings.machines[place.machine].name,
                   {place.value},
                   figure(100 * place.value / places[0].value, 0, "%"),
                   place.interval};
      });
  return bar_chart(fmt::format("{}, with 95% intervals: {}{}", title_of(measure), ranking.work,
                               places.size() > kMostBars ? fmt::format(" (the first {})", kMostBars) : ""),
                   {}, bars);
}

std::string trend_chart(const Standings& standings, const Trend& trend) {
  const auto seconds = [&](const Trend::Point& point) {
    return parse_utc(point.date).value() - parse_utc(trend.points[0].date).value();
  };
  const double span_s = seconds(trend.points.back());
  const auto [unit_s, unit] = span_s > 2 * 86400 ? std::pair(86400.0, "days")
                              : span_s > 7200    ? std::pair(3600.0, "hours")
                                                 : std::pair(60.0, "minutes");
  Line files{"each file, with its 95% interval"};
  Line levels{"the level between changes"};
  for (const Trend::Point& point : trend.points) {
    files.points.push_back({seconds(point) / unit_s, point.speed, point.interval});
    const bool inner = &point != &trend.points.front() && &point != &trend.points.back() &&
                       (&point)[-1].level == point.level && (&point)[1].level == point.level;
    if (!inner) levels.points.push_back({files.points.back().x, point.level});
  }
  return line_chart(
      fmt::format("{} over time: {}", standings.machines[trend.machine].name, trend.work),
      {fmt::format("{} since {}", unit, trend.points[0].date.substr(0, span_s > 2 * 86400 ? 10 : 20))},
      {trend.unit, false, true}, {files, levels});
}

/// What did not pass is spelled out, and the rest is named.
std::string health_card(const std::string& subject, const HealthReport& report) {
  std::vector<HealthCheck> raised = report.checks;
  std::erase_if(raised, [](const HealthCheck& check) { return check.outcome == Outcome::passed; });
  std::ranges::stable_sort(raised, std::greater(), &HealthCheck::outcome);
  const auto lines = mapped(raised, [](const HealthCheck& check) {
    return fmt::format("{}: {}{}. {}", capitalised(outcome_text(check.outcome)), check.name,
                       check.device.empty() ? "" : " of " + check.device, capitalised(finding_text(check)));
  });
  const std::vector<std::string> passed = report.names_of(Outcome::passed);
  return card(element("h3", subject + ", " + report.date.substr(0, 10)) +
              element("p", health_verdict(report)) + bullets(lines) +
              (passed.empty() ? "" : element("p", "Passed, where not named above: " + listed(passed) + ".")));
}

}  // namespace

std::string standings_headline(const Standings& standings) {
  std::vector<std::string> lines;
  for (const Ranking* ranking : shown_rankings(standings)) {
    if (ranking->entrants() > 1) lines.push_back(recommendation(standings, *ranking));
  }
  const std::vector<std::string> health = health_lines(standings);
  for (const bool changed : {true, false}) {
    for (const Trend& trend : standings.trends) {
      if (trend.changes.empty() != changed) lines.push_back(trend_text(standings, trend));
    }
  }
  if (lines.empty() && !standings.has(Outcome::failed) && !standings.has(Outcome::doubtful) &&
      !standings.machines.empty())
    return "";
  lines.insert(lines.end(), health.begin(), health.end());
  return lines.empty() ? "" : card(element("h2", lines[0]) + bullets({lines.begin() + 1, lines.end()}));
}

std::string ranking_tables(const Standings& standings) {
  std::string html;
  for (const Ranking* ranking : shown_rankings(standings)) {
    std::string tables;
    for (const auto& entry : ranking->places) {
      tables += card(element("h3", title_of(entry.first)) +
                     table_html(ranking_table(standings, *ranking, entry.first), "places"));
    }
    const std::vector<std::string> notes = ranking_notes(standings, *ranking);
    html += element("p", notes[0]) + cards(tables) + card(bullets({notes.begin() + 1, notes.end()}));
  }
  return html;
}

std::string health_tables(const Standings& standings) {
  std::string html;
  for (const Entrant& machine : standings.machines) {
    for (const HealthFile* file : machine.health) html += health_card(machine.name, file->report);
  }
  for (const HealthFile* file : standings.other_health) html += health_card(file->name, file->report);
  return cards(html);
}

std::vector<ChartSection> standings_charts(const Standings& standings) {
  std::vector<ChartSection> sections = {{"places", ""}, {"trends", "Over time"}};
  for (const Ranking* ranking : shown_rankings(standings)) {
    for (const auto& [measure, places] : ranking->places) {
      if (places.size() > 1) sections[0].charts.push_back(ranking_chart(standings, *ranking, measure));
    }
  }
  for (const Trend& trend : standings.trends) sections[1].charts.push_back(trend_chart(standings, trend));
  return sections;
}

}  // namespace bench::report
