#pragma once

#include "bench/results/result.h"

namespace bench {

/// Fills in the MFU, if the peak of every rank's GPU is known.
void rate_against_peak(Result& result);

}  // namespace bench
