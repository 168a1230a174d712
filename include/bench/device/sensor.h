#pragma once

#include <memory>

#include "bench/base/files.h"
#include "results/health.h"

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
};

/// The energy of all CPU packages. Null where no counter is readable, as for most users who are not root.
std::unique_ptr<Sensor> open_rapl(const io::Path& powercap = "/sys/class/powercap");

/// Null if the library or the GPU is not found. Only builds with CUDA have this.
std::unique_ptr<Sensor> open_nvml(const std::string& pci_bus_id,
                                  const std::string& library = "libnvidia-ml.so.1");

}  // namespace bench
