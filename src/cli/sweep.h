#pragma once

#include "bench/report/layers.h"
#include "options.h"

namespace bench::cli {

/// Checks the outputs and the data, runs every case `repeats` times, saves after each run, and prints.
/// A single run is a sweep of one.
Exit run_sweep(const std::vector<Request>& cases, int64_t repeats, const OutputOptions& options,
               Context& context, const report::LayerView& view = {});

}  // namespace bench::cli
