#pragma once

#include "bench/compare/comparison.h"

namespace bench::report {

struct ChartSection {
  std::string name;  // for links and file names
  std::string heading;
  std::vector<std::string> charts;
};

/// Those that the runs have data for.
std::vector<ChartSection> chart_sections(const std::vector<Side>& sides);

}  // namespace bench::report
