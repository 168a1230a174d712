#pragma once

#include "results/compare/comparison.h"

namespace bench::report {

/// The verdict, or why there is none: "faster", "failed in A".
std::string outcome_text(const Comparison::Row& row, const std::string& a = "A", const std::string& b = "B");
/// If there is a case for which the gate could never have failed: why, and the remedy.
std::optional<std::string> why_undecided(const Comparison& comparison);
/// "they differ in engine; to compare them anyway, give --vary engine".
std::string unlike_text(const FieldNames& unlike);

std::string comparison_text(const Comparison& comparison, bool markdown);

}  // namespace bench::report
