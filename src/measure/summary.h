// From a run's epochs, steps and ranks to its summary.
#pragma once

#include "bench/device/group.h"
#include "bench/results/result.h"

namespace bench {

/// Keeps every third value of the series by step, as often as it takes to bring them within
/// io::kMaxKeptSteps.
void thin_steps(Result& result);

/// The times of the kept steps that had a whole batch.
std::vector<double> whole_steps_ms(const Result& result);

/// Fills in the summary's totals from the epochs and steps.
void summarise(Result& result);

}  // namespace bench
