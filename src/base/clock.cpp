#include "bench/base/clock.h"

#include <array>
#include <ctime>

namespace bench {

constexpr const char* kDateFormat = "%Y-%m-%dT%H:%M:%SZ";

std::string utc_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), kDateFormat, gmtime_r(&now, &parts))};
}

std::optional<double> parse_utc(const std::string& date) {
  std::tm parts{};
  if (strptime(date.c_str(), kDateFormat, &parts) != date.c_str() + date.size()) return std::nullopt;
  return static_cast<double>(timegm(&parts));
}

}  // namespace bench
