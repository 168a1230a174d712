#pragma once

#include "bench/core/hardware.h"

namespace bench {

/// What the host pays for a step whatever the batch holds. For a device with a queue that is the time to
/// queue a step. Otherwise it is a whole step of one sample.
struct HostCost {
  double step_s = 0;
  bool queued = false;
};

/// Fills in the achieved FLOP/s, and their share of the ceiling if one is known.
void rate_arithmetic(Result& result, const std::optional<Ceilings>& ceilings);

/// Fills in the verdict, and warns of a workload too small for a GPU.
void name_bottleneck(Result& result, const HostCost& host);

/// For a profile of a device that queues its work. `host_s` is how long the host takes to queue a profiled
/// step.
void judge_profile(Result& result, double host_s);

}  // namespace bench
