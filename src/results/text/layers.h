#pragma once

#include "bench/results/layer_view.h"
#include "bench/results/result.h"

namespace bench::report {

/// The layer tree and the operators of each run that has them.
std::string layer_tables(const std::vector<Result>& runs, const LayerView& view, bool markdown = false);

}  // namespace bench::report
