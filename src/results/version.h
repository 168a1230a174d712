#pragma once

#include "bench/results/result.h"

namespace bench {

/// Names and versions. A library that this build lacks has none.
using Libraries = std::vector<std::pair<std::string, std::optional<std::string>>>;

Tool this_tool();
std::string build_type();
std::string compiler();

}  // namespace bench
