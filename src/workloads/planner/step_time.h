// How long a decoder's training step takes, by arithmetic.
#pragma once

#include "bench/training/model.h"
#include "results/plan.h"

namespace bench {

/// What one rank's device does in a second.
struct Rates {
  double flops = 0;  // in large matrix products
  double bytes = 0;  // of its memory
  double launches = 0;
};

/// One rank's, if it reached those rates and waited for nothing. A real step is longer by a factor that
/// varies little from one shape to another.
double ideal_step_s(const Footprint& footprint, const Spec& spec, const Rates& rates);

/// What crosses each rank's link in a step, as bus bandwidth counts it.
double step_bus_bytes(const Footprint& footprint, const Spec& spec);

}  // namespace bench
