// The pieces that the page is made of. Text is escaped, and `html` is not.
#pragma once

#include <fmt/format.h>

#include "bench/compare/comparison.h"
#include "chart.h"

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

struct Answers {
  std::string html;
  std::string differences;  // between the machines and settings that were compared
};

/// What the page opens with. Every file has its part in it.
Answers answers_for(const std::vector<Side>& sides, const FieldNames& vary);

struct ChartSection {
  std::string name;  // for links and file names
  std::string heading;
  std::vector<std::string> charts;
};

/// Those that the runs have data for.
std::vector<ChartSection> chart_sections(const std::vector<Side>& sides);

}  // namespace bench::report
