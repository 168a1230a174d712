#pragma once

#include "bench/ops/op.h"

namespace bench::ops {

/// Checks an implementation on inputs like the run's own, races it against the reference, and fills in what
/// came of that. It changes none of the inputs.
void hold_trial(const Implementation& implementation, const Target& target, const BoundOp& bound,
                KernelTrial& found);

}  // namespace bench::ops
