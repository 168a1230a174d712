#pragma once

#include "bench/base/files.h"
#include "bench/results/result.h"

namespace bench {

/// $CC, or else the first of cc, gcc and clang that is on the PATH. Empty if there is none.
std::string find_c_compiler();

/// A shared library built from `source` with -O3 -march=native, and kept in the cache. If that takes more
/// than `timeout_s` it is built with -O1, and `result` is warned. Throws Error.
io::Path compile_c(const std::string& source, double timeout_s, Result& result);

}  // namespace bench
