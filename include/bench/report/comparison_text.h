#pragma once

#include "bench/compare/comparison.h"

namespace bench::report {

/// "failed in A".
std::string problem_text(Problem problem, const std::string& a = "A", const std::string& b = "B");
/// If there is a case for which the gate could never have failed: why, and the remedy.
std::optional<std::string> why_undecided(const Comparison& comparison);
/// "they differ in engine; to compare them anyway, give --vary engine".
std::string unlike_text(const FieldNames& unlike);

/// `format` is text, markdown or json.
std::string render(const std::vector<Comparison>& comparisons, const std::string& format);

}  // namespace bench::report
