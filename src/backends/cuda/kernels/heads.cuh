// Between the product that gives queries, keys and values, and attention. Heads that turn have a multiple of
// 16 values. Those that are normalised have a power of two, up to 256, so that a warp holds whole ones.
#pragma once

#include "amax.cuh"
#include "rope.cuh"
#include "sums.cuh"

namespace bench::gpu {

/// Over each run of that many lanes.
__device__ inline float sum_in_head(float value, int lanes) {
  for (int apart = lanes / 2; apart > 0; apart /= 2) value += __shfl_xor_sync(~0U, value, apart);
  return value;
}

/// A thread has a pack of a head's first half and its partners, so it may write where it read. The host sees
/// that threads number under 2^31.
template <class T, int kKind>
__global__ void __launch_bounds__(256, 3) turn_heads(const Heads a) {
  const int half = a.size / 2;
  const unsigned lanes = half / kPack;
  const unsigned row_threads = (a.query_columns + a.key_columns) / (2 * kPack);
  const unsigned row = static_cast<unsigned>(thread_in_grid()) / row_threads;
  const unsigned thread = static_cast<unsigned>(thread_in_grid()) - row * row_threads;
  const int in_head = static_cast<int>(thread % lanes) * kPack;
  const int column = static_cast<int>(thread / lanes) * a.size + in_head;
  const int count = row < a.shape.rows ? kPack : 0;
  const Pack<T> low = load<T>(a.x, row * a.shape.columns + column, count);
  const Pack<T> high = load<T>(a.x, row * a.shape.columns + column + half, count);
  Elements first = elements_of([&](int i) { return low[i]; });
  Elements second = elements_of([&](int i) { return high[i]; });
  if constexpr (kKind == kNormedHeads) {
    const float squares = sum_of(elements_of([&](int i) { return low[i] * low[i] + high[i] * high[i]; }));
    const float scale = rsqrtf(sum_in_head(squares, lanes) / a.size + a.epsilon);
    const auto normalise = [&](Elements& values, int at) {
      const Pack<float> weight =
          load<float>(column < a.query_columns ? a.query_weight : a.key_weight, at, kPack);
      for_pack([&](int i) { values[i] *= scale * weight[i]; });
    };
    normalise(first, in_head);
    normalise(second, in_head + half);
  }
  const Turn turn{a.cosines, a.sines, static_cast<Index>(row % a.tokens) * a.size + in_head, half, count};
  const Index at = static_cast<Index>(row) * a.turned_pitch + column;
  store<T>(a.turned, at, count, turn(first, second, /*back=*/false));
  store<T>(a.turned, at + half, count, turn.of_partner()(second, first, /*back=*/false));
}

/// Puts the three gradients side by side, takes them back through the rotation and the norm, and sums their
/// columns. A row of the block is a warp.
template <class T, int kKind>
__global__ void __launch_bounds__(256, 2) join_heads(const Heads a) {
  constexpr bool kNormed = kKind == kNormedHeads;
  const Columns columns(a.shape);
  const int column = static_cast<int>(columns.first);
  const int turned_columns = a.query_columns + a.key_columns;
  const bool is_query = column < a.query_columns;
  const bool turns = kKind != kPlainHeads && column < turned_columns;
  const void* dy = is_query ? a.dqueries : column < turned_columns ? a.dkeys : a.dvalues;
  const int width = is_query ? a.query_columns : a.key_columns;
  const int in_part = column - (is_query ? 0 : column < turned_columns ? a.query_columns : turned_columns);
  const int in_head = column % a.size;
  const int apart = in_head < a.size / 2 ? a.size / 2 : -a.size / 2;
  const Pack<float> weight =
      load<float>(is_query ? a.query_weight : a.key_weight, in_head, kNormed ? kPack : 0);

  struct Fetched {
    Pack<T> dy, partner, x;
  };
  Elements sums[kNormed ? 2 : 1] = {};
  Largest<T> largest;
  fetch_and_use<(kNormed ? 1 : 2) * kPairsAhead<T>, unsigned>(
      blockIdx.y * blockDim.y + threadIdx.y, a.shape.rows, gridDim.y * blockDim.y,
      [&](unsigned row, bool exists) {
        const int count = exists ? columns.count : 0;
        const Index at = static_cast<Index>(row) * width + in_part;
        return Fetched{load<T>(dy, at, count), load<T>(dy, at + apart, turns ? count : 0),
                       load<T>(a.x, row * a.shape.columns + column, kNormed && turns ? count : 0)};
      },
      [&](unsigned row, const Fetched& in) {
        Elements dx = elements_of([&](int i) { return in.dy[i]; });
        if (turns) {
          const Turn turn{a.cosines, a.sines, static_cast<Index>(row % a.tokens) * a.size + in_head, apart,
                          kPack};
          dx = turn(in.dy, in.partner, /*back=*/true);
        }
        if constexpr (kNormed) {
          const auto mean = [&](auto value) {
            return sum_in_head(sum_of(elements_of(value)), a.size / kPack) / a.size;
          };
          const float scale = rsqrtf(mean([&](int i) { return in.x[i] * in.x[i]; }) + a.epsilon);
          const float along = scale * scale * mean([&](int i) { return weight[i] * dx[i] * in.x[i]; });
          for_pack([&](int i) {
            if (!turns) return;
            sums[1][i] += dx[i] * in.x[i] * scale;
            dx[i] = scale * (weight[i] * dx[i] - along * in.x[i]);
          });
        }
        for_pack([&](int i) { sums[0][i] += dx[i]; });
        largest.see(dx);
        store<T>(a.dx, row * a.shape.columns + column, columns.count, dx);
      });
  largest.report(a.amax);
  columns.total(sums, a.sums);
}

}  // namespace bench::gpu
