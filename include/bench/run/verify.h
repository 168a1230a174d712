#pragma once

#include "bench/core/hardware.h"
#include "bench/models/catalogue.h"

namespace bench {

class Device;

/// One step of `spec`'s engine and precision on the device, against the same step in float64 on the CPU.
Verification verify(const Model& model, const Spec& spec, Device& device);

}  // namespace bench
