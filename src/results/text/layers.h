#pragma once

#include "bench/results/result.h"

namespace bench::report {

struct LayerView {
  int64_t depth = 100;
  std::string sort = "model";  // or time, forward, backward, flops: among siblings, largest first
};

/// The layer tree and the operators of each run that has them.
std::string layer_tables(const std::vector<Result>& runs, const LayerView& view, bool markdown = false);

}  // namespace bench::report
