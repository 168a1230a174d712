// Several cases in words and tables.
#pragma once

#include "display.h"
#include "results/compare/cases.h"

namespace bench::report {

/// A row a case, with every figure, then the score or a recommendation.
std::string sweep_table(const Runs& runs, const Display& display);

/// What follows from the cases, which `fields` tell apart: the score, or the spread over seeds and the best
/// of each task.
std::vector<std::string> conclusions(const std::vector<Case>& cases, const FieldNames& fields,
                                     const Display& display);

/// The models' own parameters, or for a person only the preset and the length, where those say enough.
FieldNames shape_fields(const std::vector<Spec>& specs, const Display& display);
/// The settings that all cases share, and where they ran.
std::vector<std::string> shared_settings(const std::vector<Case>& cases, const Display& display);
/// With one kind of metric, its mark is in the heading. With several, each value says what it is.
bool has_mixed_metrics(const std::vector<Case>& cases);
std::string quality_heading(const std::vector<Case>& cases);
std::optional<std::string> quality_cell(const Case& one, bool mixed);
/// The first case of its model and data, which its ratio is to.
const Case& first_rival_of(const Case& one, const std::vector<Case>& cases);
/// The most that any run took, of the GPU's where there is one.
std::optional<int64_t> peak_memory_of(const Case& one);

/// The figure that says how well a case learned.
Reading Summary::* quality_of(const Case& one);

}  // namespace bench::report
