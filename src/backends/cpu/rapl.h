#pragma once

#include "bench/base/files.h"
#include "bench/device/sensor.h"

namespace bench {

/// The energy of all CPU packages. Null where no counter is readable, as for most users who are not root.
std::unique_ptr<Sensor> open_rapl(const io::Path& powercap = "/sys/class/powercap");

}  // namespace bench
