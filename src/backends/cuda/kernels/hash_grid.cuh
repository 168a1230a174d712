// A thread takes one point at one level. An entry has two features.
#pragma once

#include "packs.cuh"

namespace bench::gpu {

/// Calls use(entry, area) for each corner of the cell.
template <class Use>
__device__ inline void for_corners(const HashGrid& a, Use use) {
  const Index point = thread_in_grid() / a.levels;
  const int level = static_cast<int>(thread_in_grid() - point * a.levels);
  const float x = a.coordinates[2 * point] * static_cast<float>(a.cells[level]);
  const float y = a.coordinates[2 * point + 1] * static_cast<float>(a.cells[level]);
  const float left = floorf(x);
  const float top = floorf(y);
  const auto row_factor = static_cast<unsigned>(a.row_factors[level]);
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    const unsigned column = static_cast<int>(left) + corner % 2;
    const unsigned row = static_cast<int>(top) + corner / 2;
    const float area =
        (corner % 2 == 0 ? 1 - (x - left) : x - left) * (corner / 2 == 0 ? 1 - (y - top) : y - top);
    use(static_cast<Index>(level) * a.entries + ((column ^ row * row_factor) & (a.entries - 1)), area);
  }
}

template <class>
__global__ void __launch_bounds__(256) hash_grid_forward(const HashGrid a) {
  if (thread_in_grid() >= a.points * a.levels) return;
  float2 sum = {0, 0};
  for_corners(a, [&](Index entry, float area) {
    const float2 features = reinterpret_cast<const float2*>(a.table)[entry];
    sum.x += area * features.x;
    sum.y += area * features.y;
  });
  reinterpret_cast<float2*>(a.features)[thread_in_grid()] = sum;
}

/// The table's gradient starts at zero.
template <class>
__global__ void __launch_bounds__(256) hash_grid_backward(const HashGrid a) {
  if (thread_in_grid() >= a.points * a.levels) return;
  const float first = a.features[2 * thread_in_grid()];
  const float second = a.features[2 * thread_in_grid() + 1];
  for_corners(a, [&](Index entry, float area) {
    atomicAdd(a.table + 2 * entry, area * first);
    atomicAdd(a.table + 2 * entry + 1, area * second);
  });
}

}  // namespace bench::gpu
