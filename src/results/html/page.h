#pragma once

#include "results/compare/machines.h"

namespace bench::report {

struct Page {
  std::string html;                                         // with no script, and nothing to fetch
  std::vector<std::pair<std::string, std::string>> charts;  // a file name and an SVG document for each
};

/// Each side is a file with at least one run. `vary` is as for compare().
Page make_page(std::vector<Side> sides, const FieldNames& vary, const std::vector<HealthFile>& health = {});

}  // namespace bench::report
