#include "version.h"

#include "commit.h"

namespace bench {

Tool this_tool() { return {"bench", BENCH_VERSION, BENCH_COMMIT}; }

std::string build_type() { return BENCH_BUILD_TYPE; }

std::string compiler() {
  const std::string version = __VERSION__;
  return version.find("Clang") == std::string::npos ? "GCC " + version
                                                    : version.substr(0, version.find(" ("));
}

}  // namespace bench
