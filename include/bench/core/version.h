#pragma once

#include "bench/core/result.h"

namespace bench {

Tool this_tool();
std::string build_type();
std::string compiler();

}  // namespace bench
