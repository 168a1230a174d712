#pragma once

#include <string>
#include <vector>

#include "display.h"
#include "wording.h"

namespace bench::report {

/// Rows under headings. Cells may hold users' text: each rendering escapes them in its own way.
class Table {
 public:
  /// The first `text_columns` are aligned left, as the last may be, and the others right.
  Table(std::vector<std::string> headings, size_t text_columns, bool last_is_text = false)
      : rows_{std::move(headings)}, text_columns_(text_columns), last_is_text_(last_is_text) {}

  void add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }
  /// The headings are the first.
  const std::vector<std::vector<std::string>>& rows() const { return rows_; }
  bool is_text(size_t column) const {
    return column < text_columns_ || (last_is_text_ && column + 1 == rows_[0].size());
  }
  /// Takes out the columns that have nothing but "" and "-".
  void drop_empty_columns();

  /// Where it is too wide, the spare columns go, the last text moves under its row, long names move above it,
  /// and the figures are cut into several tables, in that order.
  std::string text(size_t columns = kAnyWidth, size_t indent = 0) const;
  std::string markdown() const;
  std::string shown(const Display& display) const {
    return display.markdown ? markdown() : text(display.columns);
  }

  std::vector<std::string> spare;  // headings, the least needed first

 private:
  std::vector<std::vector<std::string>> rows_;
  size_t text_columns_;
  bool last_is_text_;
};

/// Lines that may hold users' text, as plain text or as a Markdown list.
std::string paragraph(const std::vector<std::string>& lines, bool markdown);

}  // namespace bench::report
