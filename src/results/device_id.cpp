#include "bench/results/device_id.h"

#include <algorithm>
#include <array>

#include "bench/base/ranges.h"
#include "bench/base/text.h"

namespace bench {

constexpr std::array kKindNames = {"cpu", "cuda", "host"};

std::optional<DeviceId> DeviceId::named(const std::string& name) {
  const size_t colon = name.find(':');
  const auto* kind = std::ranges::find(kKindNames, name.substr(0, colon));
  if (kind == kKindNames.end()) return std::nullopt;
  DeviceId device{static_cast<Kind>(kind - kKindNames.begin())};
  if (colon == std::string::npos) return device;
  device.gpus = mapped(split(name.substr(colon + 1), '+'),
                       [](const std::string& number) { return parse_integer(number).value_or(-1); });
  return device.is_gpu() && std::ranges::min(device.gpus) >= 0 ? std::optional(device) : std::nullopt;
}

std::string to_string(const DeviceId& device) {
  const auto numbers = mapped(device.gpus, [](int64_t number) { return std::to_string(number); });
  return kKindNames.at(static_cast<size_t>(device.kind)) + (numbers.empty() ? "" : ":" + join(numbers, "+"));
}

}  // namespace bench
