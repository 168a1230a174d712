// Encodings of points, for an MLP to read.
#pragma once

#include <span>

#include "kernels.h"

namespace bench::kernels {

/// Over the unit square, with two features for each entry and level.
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

/// The sines of each coordinate times each frequency, their cosines, and two ones. Angles are below 39,000.
struct Sinusoids {
  int64_t batch, coordinates;
  std::span<const float> frequencies;
  int64_t features() const { return 2 * coordinates * std::ssize(frequencies) + 2; }
};

void sinusoids(const Pool& pool, const Sinusoids& shape, const float* points, float* y);

}  // namespace bench::kernels
