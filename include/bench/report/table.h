#pragma once

#include <set>
#include <string>
#include <vector>

#include "bench/core/result.h"
#include "bench/stats/inference.h"

namespace bench::report {

/// Rows under headings. Cells may hold users' text: each rendering escapes them in its own way.
class Table {
 public:
  /// The first `text_columns` are aligned left, as the last may be, and the others right.
  Table(std::vector<std::string> headings, size_t text_columns, bool last_is_text = false)
      : rows_{std::move(headings)}, text_columns_(text_columns), last_is_text_(last_is_text) {}

  void add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }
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

/// "12.35" and its suffix; "-" for a reading that is absent and "nan" for one that is not finite.
std::string figure(Reading value, int decimals, const std::string& suffix = "");

/// To three digits: "0.0123", "1.00", "1,230".
std::string ratio_text(double ratio);

/// "12,345" or "-".
std::string rate(Reading value);

/// " (warnings: drift, other_load)", or nothing.
std::string warnings_text(const std::set<std::string>& warnings);
/// "9,800 to 10,400", or "-".
std::string interval_text(const std::optional<stats::Interval>& interval);

}  // namespace bench::report
