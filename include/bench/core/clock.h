#pragma once

#include <chrono>

namespace bench {

/// Seconds on the monotonic clock, which all processes of a machine share.
inline double steady_s() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace bench
