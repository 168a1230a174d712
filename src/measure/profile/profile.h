#pragma once

#include "bench/device/device.h"
#include "bench/measure/loop.h"
#include "training/shape_probe.h"

namespace bench {

using RunEpochs = std::function<void(StepHooks*)>;

/// Has `run` train with every layer timed in the Spec's window, or else in every other step, and fills
/// in `result.layers` and `result.profile`. The steps that are left alone give the overhead.
void profile_layers(const Network& network, const LayerShapes& shapes, Device& device, const RunEpochs& run,
                    Result& result);

/// Has `run` train under Kineto from step `first` on. Writes a Chrome trace unless `path` is empty, and
/// returns the operators by their own time.
std::vector<Operator> trace_steps(const Network& network, Device& device, const RunEpochs& run, int64_t first,
                                  const std::string& path);

}  // namespace bench
