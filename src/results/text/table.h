#pragma once

#include <string>
#include <vector>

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
  std::string text() const;
  std::string markdown() const;

 private:
  bool is_text(size_t column) const {
    return column < text_columns_ || (last_is_text_ && column + 1 == rows_[0].size());
  }

  std::vector<std::vector<std::string>> rows_;
  size_t text_columns_;
  bool last_is_text_;
};

/// Lines that may hold users' text, as plain text or as a Markdown list.
std::string paragraph(const std::vector<std::string>& lines, bool markdown);

}  // namespace bench::report
