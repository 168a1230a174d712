#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace bench {

/// Seconds on the monotonic clock, which all processes of a machine share.
inline double steady_s() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// "2026-12-30T03:04:59Z".
std::string utc_now();
/// Seconds since 1970 for such a date.
std::optional<double> parse_utc(const std::string& date);

}  // namespace bench
