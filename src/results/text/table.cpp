#include "table.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "bench/base/ranges.h"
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

using Columns = std::vector<size_t>;

/// Measures and prints a choice of a table's columns.
class Grid {
 public:
  Grid(const Table& table, size_t indent) : table_(table), indent_(indent), widths_(table.rows()[0].size()) {
    for (const auto& row : table.rows()) {
      for (size_t i = 0; i < row.size(); ++i)
        widths_.at(i) = std::max(widths_.at(i), column_count(printable(row[i])));
    }
  }

  size_t width_of(const Columns& columns) const {
    size_t width = indent_;
    for (const size_t column : columns) width += widths_[column] + 2;
    return width - std::min<size_t>(width, 2);
  }

  /// `above` and `below` are on lines of their own.
  std::string text(const Columns& above, const Columns& beside, std::optional<size_t> below) const {
    const std::string margin(indent_, ' ');
    std::string result;
    for (const auto& row : table_.rows()) {
      const auto names = mapped(above, [&](size_t column) { return printable(row[column]); });
      if (!names.empty()) result += margin + join(names, " ") + "\n";
      std::string line = margin + (above.empty() ? "" : "  ");
      for (const size_t column : beside) {
        const std::string cell = printable(row[column]);
        const std::string padding(widths_[column] - column_count(cell), ' ');
        line += (table_.is_text(column) ? cell + padding : padding + cell) + "  ";
      }
      result += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
      if (below && !row[*below].empty()) result += margin + "    " + printable(row[*below]) + "\n";
    }
    return result;
  }

 private:
  const Table& table_;
  size_t indent_;
  Columns widths_;
};

}  // namespace

void Table::drop_empty_columns() {
  for (size_t column = rows_[0].size(); column-- > 0 && rows_[0].size() > 1;) {
    const auto has_text = [&](const auto& row) { return !row[column].empty() && row[column] != "-"; };
    if (std::any_of(rows_.begin() + 1, rows_.end(), has_text)) continue;
    if (column + 1 == rows_[0].size()) last_is_text_ = false;
    if (column < text_columns_) --text_columns_;
    for (auto& row : rows_) row.erase(row.begin() + static_cast<std::ptrdiff_t>(column));
  }
}

std::string Table::text(size_t columns, size_t indent) const {
  const Grid grid(*this, indent);
  const auto trimmed = [&](Columns kept) {
    for (const std::string& heading : spare) {
      if (grid.width_of(kept) > columns)
        std::erase_if(kept, [&](size_t one) { return rows_[0][one] == heading; });
    }
    return kept;
  };
  Columns all(rows_[0].size());
  std::iota(all.begin(), all.end(), 0);
  std::optional<size_t> below;
  if (last_is_text_ && grid.width_of(trimmed(all)) > columns) {
    below = all.back();
    all.pop_back();
  }
  all = trimmed(all);
  if (grid.width_of(all) <= columns) return wrapped(grid.text({}, all, below), columns);

  const auto figures = std::ranges::lower_bound(all, text_columns_);
  Columns names(all.begin(), figures);
  const Columns above = grid.width_of(names) > columns / 2 ? std::exchange(names, {}) : Columns();
  const size_t room = columns - (above.empty() ? 0 : 2);
  std::vector<std::string> parts;
  Columns part = names;
  for (auto column = figures; column != all.end(); ++column) {
    part.push_back(*column);
    if (grid.width_of(part) <= room || part.size() == names.size() + 1) continue;
    parts.push_back(grid.text(above, {part.begin(), part.end() - 1}, std::nullopt));
    (part = names).push_back(*column);
  }
  parts.push_back(grid.text(above, part, below));
  return wrapped(join(parts, "\n"), columns);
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
