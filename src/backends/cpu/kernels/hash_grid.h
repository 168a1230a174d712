// The hash-grid encoding of points in the unit square, with two features for each entry and level.
#pragma once

#include "kernels.h"

namespace bench::kernels {

struct HashGrid {
  int64_t batch, levels;
  int64_t entries;             // in a level: a power of two
  const int64_t* cells;        // along a side, for each level
  const int64_t* row_factors;  // a corner's entry is its column, exclusive-or its row times this
};

void hash_grid_forward(const Pool& pool, const HashGrid& grid, const float* points, const float* table,
                       float* y);
void hash_grid_backward(const Pool& pool, const HashGrid& grid, const float* points, const float* dy,
                        float* dtable);

}  // namespace bench::kernels
