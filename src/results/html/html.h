// The pieces that the page is made of. Text is escaped, and `html` is not.
#pragma once

#include <fmt/format.h>

#include "chart.h"
#include "results/answers/answers.h"

namespace bench::report {

inline std::string element(const char* name, const std::string& text) {
  return fmt::format("<{0}>{1}</{0}>\n", name, escaped(text));
}

inline std::string card(const std::string& html) { return "<div class=\"card\">\n" + html + "</div>\n"; }

inline std::string bullets(const std::vector<std::string>& lines) {
  std::string html;
  for (const std::string& line : lines) html += line.empty() ? "" : element("li", line);
  return html.empty() ? "" : "<ul>\n" + html + "</ul>\n";
}

inline std::string cards(const std::string& html) {
  return html.empty() ? "" : "<div class=\"cards\">\n" + html + "</div>\n";
}

/// After the name of a file whose machine failed a health check.
inline constexpr const char* kFailedMark = " (FAILED)";

/// Words of health get their colours.
std::string table_html(const Table& table);
/// Without its lines. `heading` is h2 or h3.
std::string answer_html(const Answer& answer, const char* heading);

/// The files in pairs, and those that have none. The first stands for all of them.
std::vector<Answer> file_answers(const std::vector<Side>& sides, const FieldNames& vary);

/// A row a machine, and a column for each area of its health. The rows follow those of the table `above`.
std::string health_grid(const Standings& standings, const std::optional<Table>& above);
/// What did not pass, with its remedy.
std::string health_cards(const Standings& standings);
std::string ranking_cards(const Standings& standings);
/// What the machines share, and then what is each one's own.
std::string machine_cards(const std::vector<Side>& sides);

struct ChartSection {
  std::string name;  // for links and file names
  std::string heading;
  std::vector<Chart> charts;
};

/// Of the rankings, and of the trends.
std::vector<ChartSection> standings_charts(const Standings& standings);

/// Those that the runs have data for.
std::vector<ChartSection> chart_sections(const std::vector<Side>& sides);

}  // namespace bench::report
