// Whether a planned run can fit.
#pragma once

#include "bench/training/model.h"
#include "workloads/sweep/placement.h"

namespace bench {

/// Gives each case that cannot fit its device a kOutOfMemory note, which names flags that would. A case is
/// refused only if the least that it could need is too much. A search for the largest batch gets its first
/// guess.
void note_sizes(std::vector<Request>& cases, const Host& host);

/// Empty for a model without presets.
std::string smallest_preset(const Model& model);

}  // namespace bench
