#pragma once

#include <set>

#include "base/stats/inference.h"
#include "bench/base/text.h"
#include "bench/results/result.h"

namespace bench::report {

/// Who reads it. A person gets the answer and its evidence; --verbose and Markdown get every fact.
struct Display {
  size_t columns = kAnyWidth;
  bool verbose = false;
  bool markdown = false;

  bool full() const { return verbose || markdown; }
  /// To three digits, unless it is full.
  std::string rate(Reading value) const;
  /// "9,800 to 10,400", or "-".
  std::string interval(const std::optional<stats::Interval>& range) const {
    return range ? rate(range->low) + " to " + rate(range->high) : "-";
  }
  /// " (too few steps)", with the codes if it is full, or nothing.
  std::string warnings(const std::set<std::string>& codes) const;
};

inline constexpr Display kMarkdown = {.markdown = true};

/// "too few steps; other programs used the cores".
std::string warnings_in_words(const std::set<std::string>& codes);

}  // namespace bench::report
