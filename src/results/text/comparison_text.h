#pragma once

#include "results/compare/comparison.h"
#include "table.h"

namespace bench::report {

/// The verdict, or why there is none: "faster", "failed in A".
std::string outcome_text(const Comparison::Row& row, const std::string& a = "A", const std::string& b = "B");
/// If there is a case for which the gate could never have failed: why, and the remedy.
std::optional<std::string> why_undecided(const Comparison& comparison);
/// "they differ in engine; to compare them anyway, give --vary engine".
std::string unlike_text(const FieldNames& unlike);

Table comparison_table(const Comparison& comparison, const Display& display);
/// What differs, the warnings and, last, the gate's verdict.
std::vector<std::string> comparison_notes(const Comparison& comparison, const Display& display);
/// With every fact.
std::string comparison_text(const Comparison& comparison, const Display& display);

}  // namespace bench::report
