#include "bench/base/clock.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "html.h"
#include "results/text/ranking_text.h"

namespace bench::report {
namespace {

constexpr size_t kMostBars = 24;

/// As a share of the best sound machine's. One that failed comes last, however good its figure.
Chart ranking_chart(const Standings& standings, const Ranking& ranking, Measure measure) {
  const auto has_failed = [&](const Place& place) {
    return !standings.machines[place.machine].checks(Outcome::failed).empty();
  };
  std::vector<Place> places = ranking.places.at(measure);
  std::ranges::stable_partition(places, std::not_fn(has_failed));
  const bool cost = measure == Measure::money;
  const auto bars =
      mapped(std::span(places).first(std::min(places.size(), kMostBars)), [&](const Place& place) {
        const auto share = [&](double value) {
          return cost ? places[0].value / value : value / places[0].value;
        };
        Bar bar{standings.machines[place.machine].name,
                {share(place.value)},
                figure(100 * share(place.value), 0, "%"),
                std::nullopt,
                has_failed(place)};
        if (bar.failed) bar.label += kFailedMark;
        if (const auto& range = place.interval)
          bar.interval = {share(cost ? range->high : range->low), share(cost ? range->low : range->high)};
        return bar;
      });
  const char* title = std::array{"Speed", "Cost of the same work (less is better)", "Work for a joule"}.at(
      static_cast<size_t>(measure));
  return bar_chart(fmt::format("{}, with 95% intervals, by {}{}", title,
                               with_real_sizes(ranking.work, ranking.bases.begin()->second.run->spec),
                               places.size() > kMostBars ? fmt::format(" (the first {})", kMostBars) : ""),
                   {}, bars);
}

std::optional<Chart> trend_chart(const Standings& standings, const Trend& trend) {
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

}  // namespace

std::string ranking_cards(const Standings& standings) {
  std::string html;
  for (const Ranking* ranking : shown_rankings(standings)) {
    std::vector<std::string> notes = {method_text(*ranking, {.verbose = true})};
    for (const auto& [machine, basis] : ranking->bases) {
      const std::vector<std::string> parts = basis_of(standings.machines[machine], basis);
      if (!parts.empty()) notes.push_back(standings.machines[machine].name + ": " + join(parts, "; ") + ".");
    }
    Table table = ranking_table(standings, *ranking, Measure::speed);
    table.spare = {"of best"};
    html += card(element("h3", title_of(Measure::speed)) + table_html(table) + bullets(notes));
  }
  return html;
}

std::vector<ChartSection> standings_charts(const Standings& standings) {
  std::vector<ChartSection> sections = {{"places", "Speed and cost"}, {"trends", "Over time"}};
  for (const Ranking* ranking : shown_rankings(standings)) {
    for (const auto& [measure, places] : ranking->places) {
      if (places.size() > 1) sections[0].charts.push_back(ranking_chart(standings, *ranking, measure));
    }
  }
  for (const Trend& trend : standings.trends) {
    if (auto chart = trend_chart(standings, trend)) sections[1].charts.push_back(std::move(*chart));
  }
  return sections;
}

}  // namespace bench::report
