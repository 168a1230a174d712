// Our figures beside those that others have published.
#pragma once

#include "bench/results/hardware.h"
#include "results/compare/cases.h"

namespace bench::report {

/// A line for each figure that any of the cases is comparable with.
std::vector<std::string> published_lines(const std::vector<Case>& cases);

/// Empty for a CPU.
std::vector<std::string> published_lines(const Ceilings& ceilings);

}  // namespace bench::report
