#pragma once

#include "bench/results/result.h"

namespace bench {

/// What the host pays for a step whatever the batch holds. For a device with a queue that is the time to
/// queue a step. Otherwise it is a whole step of as few samples as the network takes.
struct HostCost {
  double step_s = 0;  // 0 if it takes no fewer than a batch has
  bool queued = false;
  int64_t samples = 1;
  bool dwarfed = false;  // by one sample's arithmetic, so it was not measured
};

/// Whether the verdict will be about that, and so needs the links' idle rate.
bool waited_for_ranks(const Summary& summary);

/// Fills in the verdict, and warns of a workload too small for a GPU.
void name_bottleneck(Result& result, const HostCost& host, Reading idle_bus_bytes_per_s = {});

/// For a profile of a device that queues its work. `host_s` is how long the host takes to queue a profiled
/// step.
void judge_profile(Result& result, double host_s);

}  // namespace bench
