#pragma once

#include <memory>

#include "bench/results/hardware.h"

namespace bench {

/// Whatever a device will tell at one moment.
struct SensorReading {
  Reading energy_j;  // since any fixed moment
  Reading power_w;
  Reading clock_mhz;
  Reading memory_clock_mhz;
  Reading temperature_c;
  std::optional<std::vector<std::string>> throttle_reasons;
  std::optional<int64_t> processes;  // that compute on it, with this one
};

class Sensor {
 public:
  virtual ~Sensor() = default;
  virtual std::string name() const = 0;
  virtual SensorReading read() = 0;
  /// The most by which its count of energy is out of date.
  virtual double energy_period_s() const { return 0; }
  virtual GpuCondition condition() { return {}; }
  /// To the GPU at that Device::address_of(). The caller names it.
  virtual std::optional<GpuPath> path_to(const std::string& /*address*/) { return std::nullopt; }
};

}  // namespace bench
