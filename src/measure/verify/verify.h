#pragma once

#include "bench/results/check.h"
#include "bench/training/model.h"

namespace bench {

class Device;

/// The small case of `model` that is verified.
Spec verification_spec(const Model& model, const std::string& optimizer, const Paths& paths = {});

/// One step of the Spec's engine and precision on the device, against the same step in float64 on the CPU.
Verification verify(const Model& model, const Spec& spec, Device& device, const Paths& paths = {});

}  // namespace bench
