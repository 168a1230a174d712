#pragma once

#include "bench/device/sensor.h"

namespace bench {

/// Null if the library or the GPU is not found. Only builds with CUDA have this.
std::unique_ptr<Sensor> open_nvml(const std::string& pci_bus_id,
                                  const std::string& library = "libnvidia-ml.so.1");

}  // namespace bench
