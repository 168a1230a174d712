// Our figures beside those that others have published.
#pragma once

#include "bench/compare/cases.h"
#include "bench/core/hardware.h"

namespace bench::report {

/// A line for each figure that any of the cases is comparable with.
std::vector<std::string> published_lines(const std::vector<Case>& cases);

/// Empty for a CPU.
std::vector<std::string> published_lines(const Ceilings& ceilings);

}  // namespace bench::report
