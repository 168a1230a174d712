// LayerNorm and RMSNorm, with the residual's sum before and autocast's cast after. A row lies in the
// registers of the threads that share threadIdx.y, so it is read once.
#pragma once

#include "amax.cuh"
#include "sums.cuh"

namespace bench::gpu {

template <class T>
__global__ void __launch_bounds__(512, 2) add_norm_forward(const NormForward a) {
  const Index row = static_cast<Index>(blockIdx.x) * blockDim.y + threadIdx.y;
  const int column = threadIdx.x * kPack;
  const int count = row < a.shape.rows ? pack_count(a.shape.columns - column) : 0;
  const Index at = row * a.shape.columns + column;
  const float share = 1.0F / static_cast<int>(a.shape.columns);

  const Pack<float> x = load<float>(a.x, at, count);
  const Pack<T> branch = load_if_given<T>(a.branch, at, count);
  const Pack<float> branch_bias = load_if_given<float>(a.branch_bias, column, count);
  const Elements sum = elements_of([&](int i) { return x[i] + (branch[i] + branch_bias[i]); });
  if (a.sum != nullptr) store<float>(a.sum, at, count, sum);

  const float mean = a.bias != nullptr ? share * sum_along(sum_of(sum), 0) : 0;
  const Elements centred = elements_of([&](int i) { return i < count ? sum[i] - mean : 0; });
  const float squares = sum_along(sum_of(elements_of([&](int i) { return centred[i] * centred[i]; })), 1);
  const float scale = rsqrtf(share * squares + a.epsilon);

  const Pack<float> weight = load<float>(a.weight, column, count);
  const Pack<float> bias = load_if_given<float>(a.bias, column, count);
  const Elements y = elements_of([&](int i) { return centred[i] * scale * weight[i] + bias[i]; });
  store<T>(a.y, at, count, y);
  if (column == 0 && count > 0) a.moments[2 * row] = mean, a.moments[2 * row + 1] = scale;
  Largest<T> largest;
  largest.see(y);
  largest.report(a.amax);
}

/// With n the normalised row and g = weight dy: dx = scale (g - mean(g) - n mean(g n)). It takes the
/// first of its sums, or all.
template <class T, int kSums>
__global__ void __launch_bounds__(768, 1) add_norm_backward(const NormBackward a) {
  const Columns columns(a.shape);
  const Pack<float> weight = columns.of(a.weight);
  const float share = 1.0F / static_cast<int>(a.shape.columns);
  Elements sums[kSums] = {};
  Largest<T> largest;
  int slot = 0;
  const auto rows = static_cast<unsigned>(a.shape.rows);
  for (unsigned top = blockIdx.y * blockDim.y; top < rows; top += gridDim.y * blockDim.y, slot ^= 1) {
    const unsigned row = top + threadIdx.y;
    const int count = row < rows ? columns.count : 0;
    const Index at = static_cast<Index>(row) * static_cast<unsigned>(a.shape.columns) + threadIdx.x * kPack;
    const Pack<float> sum = load<float>(a.sum, at, count);
    const Pack<T> dy = load<T>(a.dy, at, count);
    const Pack<float> dsum = load_if_given<float>(a.dsum, at, count);
    const float mean = count > 0 ? a.moments[2 * row] : 0;
    const float scale = count > 0 ? a.moments[2 * row + 1] : 0;

    const Elements normalised = elements_of([&](int i) { return (sum[i] - mean) * scale; });
    float means[2] = {};
    for_pack([&](int i) {
      sums[0][i] += dy[i] * normalised[i];
      if constexpr (kSums > 1) sums[1][i] += dy[i];
      means[0] += weight[i] * dy[i];
      means[1] += weight[i] * dy[i] * normalised[i];
    });
    sum_along(means, slot);
    const float shift = a.centred ? share * means[0] : 0;
    const Elements dx = elements_of([&](int i) {
      return i < count ? dsum[i] + scale * (weight[i] * dy[i] - shift - normalised[i] * share * means[1]) : 0;
    });
    if constexpr (kSums > 1) for_pack([&](int i) { sums[2][i] += dx[i]; });
    largest.see(dx);
    store<float>(a.dx, at, count, dx);
    if (a.dbranch != nullptr) store<T>(a.dbranch, at, count, dx);
  }
  largest.report(a.amax);
  columns.total(sums, a.sums);
}

}  // namespace bench::gpu
