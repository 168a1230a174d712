#pragma once

#include "result_file.h"
#include "results/compare/ranking.h"
#include "results/text/layers.h"

namespace bench::report {

/// The names that render() takes.
const std::vector<std::string>& format_names();
std::string render(const ResultFile& file, const std::string& format, const LayerView& view = {});
/// `format` is text, markdown or json.
std::string render(const std::vector<Comparison>& comparisons, const std::string& format,
                   const Standings& standings = {});

/// A row a case, with its speed and interval, then the score or a recommendation.
std::string sweep_table(const Runs& runs, bool markdown);

/// What follows from the cases, which `fields` tell apart: the score, or the spread over seeds and the best
/// of each task.
std::vector<std::string> conclusions(const std::vector<Case>& cases, const FieldNames& fields);

/// The figure that says how well a case learned.
Reading Summary::* quality_of(const Case& one);
/// A row a run.
std::string csv(const Runs& runs);
/// For github-action-benchmark's `customBiggerIsBetter`.
std::string github_json(const Runs& runs);
std::string comparisons_json(const std::vector<Comparison>& comparisons, const Standings& standings);

/// A level 5 MAT file with one struct array, `runs`, shaped like the JSON's; or the variables of
/// the workload's own view.
std::string mat_file(const Runs& runs);

}  // namespace bench::report
