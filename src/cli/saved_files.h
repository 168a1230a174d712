// The files that `compare` and `report` are given.
#pragma once

#include "bench/base/flags.h"
#include "results/compare/machines.h"

namespace bench::cli {

struct SavedFiles {
  std::vector<Side> sides;
  std::vector<HealthFile> health;
};

const Flag& add_prices(Flags& flags);

/// Each goes by its path. Throws Error for a file or a price that cannot be used. Only charts need
/// the series by step and by epoch.
SavedFiles read_saved(const Arguments& paths, const Flag& prices, bool with_series = false);

}  // namespace bench::cli
