// What the MLPs make their data with.
#pragma once

#include <cmath>

#include "bench/data/data.h"

namespace bench {

inline double psnr(double mean_squared_error) { return -10 * std::log10(mean_squared_error); }

/// Sets what guessing and learning score, for targets that are colours.
void expect_psnr(Data& data);

/// At least `usual` samples and a whole batch, unless the limit is lower.
int64_t samples_for(const Spec& spec, int64_t usual);

/// The centres of a grid's cells in the unit square, row by row, as (x, y).
torch::Tensor grid_points(int64_t rows, int64_t columns);

}  // namespace bench
