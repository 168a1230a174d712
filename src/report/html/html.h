// The pieces that the page is made of. Text is escaped, and `html` is not.
#pragma once

#include <fmt/format.h>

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

}  // namespace bench::report
