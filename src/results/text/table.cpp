#include "table.h"

#include <algorithm>

#include "bench/base/text.h"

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
      widths.at(i) = std::max(widths.at(i), column_count(printable(row[i])));
  }
  std::string result;
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      const std::string padding(widths[i] - column_count(cell), ' ');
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

}  // namespace bench::report
