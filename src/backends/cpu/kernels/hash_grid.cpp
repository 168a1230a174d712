// Gathers and scatters, which vectors would not speed up. Threads take whole levels, so a level's table stays
// in one cache and its gradient is summed in one order.
#include "encodings.h"
#include "support.h"

namespace bench::kernels {
namespace {

/// Calls visit(the place of a corner's two features in the table, its weight) for the four around a point.
template <class Visit>
void for_each_corner(const HashGrid& grid, int64_t level, const float* point, const Visit& visit) {
  const float x = point[0] * static_cast<float>(grid.cells[level]);
  const float y = point[1] * static_cast<float>(grid.cells[level]);
  const auto column = static_cast<int64_t>(x);
  const auto row = static_cast<int64_t>(y);
  const float right = x - static_cast<float>(column);
  const float down = y - static_cast<float>(row);
  BENCH_UNROLL
  for (int corner = 0; corner < 4; ++corner) {
    const int64_t entry =
        ((column + corner % 2) ^ ((row + corner / 2) * grid.row_factors[level])) & (grid.entries - 1);
    visit(2 * (level * grid.entries + entry),
          (corner % 2 == 0 ? 1 - right : right) * (corner < 2 ? 1 - down : down));
  }
}

}  // namespace

void hash_grid_forward(const Pool& pool, const HashGrid& grid, const float* points, const float* table,
                       float* y) {
  for_each(pool, grid.levels, [&](int64_t level) {
    for (int64_t i = 0; i < grid.batch; ++i) {
      float first = 0;
      float second = 0;
      for_each_corner(grid, level, points + 2 * i, [&](int64_t at, float weight) {
        first += weight * table[at];
        second += weight * table[at + 1];
      });
      y[2 * (i * grid.levels + level)] = first;
      y[2 * (i * grid.levels + level) + 1] = second;
    }
  });
}

void hash_grid_backward(const Pool& pool, const HashGrid& grid, const float* points, const float* dy,
                        float* dtable) {
  for_each(pool, grid.levels, [&](int64_t level) {
    std::fill_n(dtable + 2 * level * grid.entries, 2 * grid.entries, 0.0F);
    for (int64_t i = 0; i < grid.batch; ++i) {
      const float first = dy[2 * (i * grid.levels + level)];
      const float second = dy[2 * (i * grid.levels + level) + 1];
      for_each_corner(grid, level, points + 2 * i, [&](int64_t at, float weight) {
        dtable[at] += weight * first;
        dtable[at + 1] += weight * second;
      });
    }
  });
}

}  // namespace bench::kernels
