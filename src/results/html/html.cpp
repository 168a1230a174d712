#include "html.h"

namespace bench::report {
namespace {

/// A long one is cut after a clause, if one ends in time. The cut shows, since the rest may be a doubt.
std::string short_headline(const std::string& headline) {
  constexpr size_t kMostWords = 15;
  std::vector<std::string> words = split(headline, ' ');
  if (words.size() <= kMostWords) return headline;
  words.resize(kMostWords);
  const std::string start = join(words, " ") + " ";
  for (const char* end : {" (", ", "}) {
    if (const size_t place = start.rfind(end); place != std::string::npos && place > start.size() / 2)
      return start.substr(0, place) + "…";
  }
  return trim(start) + "…";
}

/// Only such a word may be broken to fit.
bool has_long_word(const std::string& cell) {
  return std::ranges::any_of(split(cell, ' '),
                             [](const std::string& word) { return column_count(word) > 16; });
}

std::string outcome_class(const std::string& cell) {
  for (const char* outcome : {"passed", "doubtful", "FAILED"}) {
    if (cell.starts_with(outcome)) return lower(outcome);
  }
  return "unread";
}

}  // namespace

std::string table_html(const Table& table) {
  const std::vector<std::string>& headings = table.rows()[0];
  std::string html = "<div class=\"table\"><table>\n";
  for (const auto& row : table.rows()) {
    html += "<tr>";
    for (size_t i = 0; i < row.size(); ++i) {
      const bool heads = &row == &headings;
      const bool spare = std::ranges::count(table.spare, headings[i]) > 0;
      const std::string text =
          headings[i] == "health" && !heads
              ? fmt::format(R"(<span class="{}">{}</span>)", outcome_class(row[i]), escaped(row[i]))
              : escaped(row[i]);
      html += fmt::format(R"(<{0} class="{1}{2}{3}">{4}</{0}>)", heads ? "th" : "td",
                          table.is_text(i) ? "text" : "figure", spare ? " spare" : "",
                          has_long_word(row[i]) ? " long" : "", text);
    }
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

std::string answer_html(const Answer& answer, const char* heading) {
  const std::string headline = short_headline(answer.headline);
  const bool failed = answer.headline.find(" FAILED: ") != std::string::npos;
  std::string html =
      fmt::format("<{0}{1}>{2}</{0}>\n", heading, failed ? R"( class="alarm")" : "", escaped(headline));
  if (headline != answer.headline) html += element("p", answer.headline);
  return html + (answer.table ? table_html(*answer.table) : "");
}

}  // namespace bench::report
