// The pieces that the page is made of. Text is escaped, and `html` is not.
#pragma once

#include <fmt/format.h>

#include "chart.h"
#include "results/compare/ranking.h"

namespace bench::report {

inline std::string element(const char* name, const std::string& text) {
  return fmt::format("<{0}>{1}</{0}>\n", name, escaped(text));
}

inline std::string card(const std::string& html) { return "<div class=\"card\">\n" + html + "</div>\n"; }

inline std::string bullets(const std::vector<std::string>& lines) {
  std::string html;
  for (const std::string& line : lines) html += element("li", line);
  return html.empty() ? "" : "<ul>\n" + html + "</ul>\n";
}

inline std::string cards(const std::string& html) {
  return html.empty() ? "" : "<div class=\"cards\">\n" + html + "</div>\n";
}

struct Answers {
  std::string html;
  std::string differences;  // between the machines and settings that were compared
};

/// The files in pairs. Every file has its part in it. Unless it `leads` the page, it has no headline.
Answers answers_for(const std::vector<Side>& sides, const FieldNames& vary, bool leads);

/// What the page opens with where there is a ranking, a trend or a failed health check, and else nothing.
std::string standings_headline(const Standings& standings);
std::string ranking_tables(const Standings& standings);
std::string health_tables(const Standings& standings);

struct ChartSection {
  std::string name;  // for links and file names
  std::string heading;
  std::vector<std::string> charts;
};

/// Of the rankings, and of the trends.
std::vector<ChartSection> standings_charts(const Standings& standings);

/// Those that the runs have data for.
std::vector<ChartSection> chart_sections(const std::vector<Side>& sides);

}  // namespace bench::report
