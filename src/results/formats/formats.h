#pragma once

#include "result_file.h"
#include "results/compare/ranking.h"
#include "results/text/layers.h"

namespace bench::report {

/// The names that render() takes.
const std::vector<std::string>& format_names();
std::string render(const ResultFile& file, const std::string& format, const Display& display = {},
                   const LayerView& view = {});
/// `format` is text, markdown or json.
std::string render(const std::vector<Comparison>& comparisons, const std::string& format,
                   const Display& display = {}, const Standings& standings = {});
std::string render(const HealthReport& report, const Display& display);

/// A row a run.
std::string csv(const Runs& runs);
/// For github-action-benchmark's `customBiggerIsBetter`.
std::string github_json(const Runs& runs);
std::string comparisons_json(const std::vector<Comparison>& comparisons, const Standings& standings);

/// A level 5 MAT file with one struct array, `runs`, shaped like the JSON's; or the variables of
/// the workload's own view.
std::string mat_file(const Runs& runs);

}  // namespace bench::report
