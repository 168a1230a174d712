#include "bench/report/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "bench/core/text.h"

namespace bench::report {
namespace {

/// `text` with nothing left that Markdown or HTML would act on.
std::string markdown_text(const std::string& text) {
  std::string result;
  for (const char letter : printable(text)) {
    if (std::string_view("\\`*_[]<>|&~$#@!").find(letter) != std::string_view::npos) result += '\\';
    result += letter;
  }
  return result;
}

}  // namespace

std::string Table::text() const {
  std::vector<size_t> widths(rows_[0].size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i)
      widths.at(i) = std::max(widths.at(i), character_count(printable(row[i])));
  }
  std::string result;
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      const std::string padding(widths[i] - character_count(cell), ' ');
      line += is_text(i) ? cell + padding : padding + cell;
      line += "  ";
    }
    result += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return result;
}

std::string Table::markdown() const {
  std::string result;
  for (const auto& row : rows_) {
    for (const std::string& cell : row) result += "| " + markdown_text(cell) + " ";
    result += "|\n";
    if (&row != rows_.data()) continue;
    for (size_t i = 0; i < row.size(); ++i) result += is_text(i) ? "| --- " : "| ---: ";
    result += "|\n";
  }
  return result;
}

std::string paragraph(const std::vector<std::string>& lines, bool markdown) {
  std::string text;
  for (const std::string& line : lines) {
    if (!line.empty()) text += (markdown ? "- " + markdown_text(line) : printable(line)) + "\n";
  }
  return text;
}

std::string figure(Reading value, int decimals, const std::string& suffix) {
  if (!value) return "-";
  return std::isfinite(*value) ? fmt::format("{:.{}f}{}", *value, decimals, suffix) : "nan";
}

std::string ratio_text(double ratio) {
  return ratio < 99.9 ? fmt::format("{:#.3g}", ratio) : rate(std::round(ratio));
}

std::string rate(Reading value) { return value && std::isfinite(*value) ? with_commas(*value) : "-"; }

std::string warnings_text(const std::set<std::string>& warnings) {
  return warnings.empty() ? "" : " (warnings: " + join({warnings.begin(), warnings.end()}, ", ") + ")";
}

std::string interval_text(const std::optional<stats::Interval>& interval) {
  return interval ? rate(interval->low) + " to " + rate(interval->high) : "-";
}

}  // namespace bench::report
