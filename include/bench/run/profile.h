#pragma once

#include "bench/device/device.h"
#include "bench/engine/job.h"
#include "bench/models/network.h"
#include "bench/models/watch.h"

namespace bench {

using RunEpochs = std::function<void(Job&)>;

/// Has `run` train `job` with every layer timed in the Spec's window, or else in every other step, and fills
/// in `result.layers` and `result.profile`. The steps that are left alone give the overhead.
void profile_layers(Job& job, const Network& network, const LayerSurvey& survey, Device& device,
                    const RunEpochs& run, Result& result);

/// Has `run` train `job` under Kineto from step `first` on. Writes a Chrome trace unless `path` is empty, and
/// returns the operators by their own time.
std::vector<Operator> trace_steps(Job& job, const Network& network, Device& device, const RunEpochs& run,
                                  int64_t first, const std::string& path);

}  // namespace bench
