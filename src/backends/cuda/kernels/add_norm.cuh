// LayerNorm and RMSNorm, with the residual's sum before and autocast's cast after. A row lies in the
// registers of the threads that share threadIdx.y, so it is read once.
#pragma once

#include "sums.cuh"

namespace bench::gpu {

__device__ inline float sum_of(const Elements& values) {
  float sum = 0;
  for_pack([&](int i) { sum += values[i]; });
  return sum;
}

template <class T>
__global__ void __launch_bounds__(512, 2) add_norm_forward(const NormForward a) {
  const Index row = static_cast<Index>(blockIdx.x) * blockDim.y + threadIdx.y;
  const int column = threadIdx.x * kPack;
  const int count = row < a.shape.rows ? pack_count(a.shape.columns - column) : 0;
  const Index at = row * a.shape.columns + column;
  const float share = 1.0F / static_cast<int>(a.shape.columns);

  const Pack<float> x = load<float>(a.x, at, count);
  const Pack<T> branch = a.branch != nullptr ? load<T>(a.branch, at, count) : Pack<T>{};
  const Elements sum = elements_of([&](int i) { return x[i] + branch[i]; });
  if (a.sum != nullptr) store<float>(a.sum, at, count, sum);

  const float mean = a.bias != nullptr ? share * sum_along(sum_of(sum), 0) : 0;
  const Elements centred = elements_of([&](int i) { return i < count ? sum[i] - mean : 0; });
  const float squares = sum_along(sum_of(elements_of([&](int i) { return centred[i] * centred[i]; })), 1);
  const float scale = rsqrtf(share * squares + a.epsilon);

  const Pack<float> weight = load<float>(a.weight, column, count);
  const Pack<float> bias = a.bias != nullptr ? load<float>(a.bias, column, count) : Pack<float>{};
  store<T>(a.y, at, count, elements_of([&](int i) { return centred[i] * scale * weight[i] + bias[i]; }));
  if (column == 0 && count > 0) a.moments[2 * row] = mean, a.moments[2 * row + 1] = scale;
}

/// With n the normalised row and g = weight dy: dx = scale (g - mean(g) - n mean(g n)).
template <class T>
__global__ void __launch_bounds__(768, 1) add_norm_backward(const NormBackward a) {
  const Columns columns(a.shape);
  const Pack<float> weight = columns.of(a.weight);
  const float share = 1.0F / static_cast<int>(a.shape.columns);
  Elements dweight{};
  Elements dbias{};
  int slot = 0;
  for (Index top = blockIdx.y * blockDim.y; top < a.shape.rows; top += gridDim.y * blockDim.y, slot ^= 1) {
    const Index row = top + threadIdx.y;
    const int count = row < a.shape.rows ? columns.count : 0;
    const Index at = row * a.shape.columns + columns.first;
    const Pack<float> sum = load<float>(a.sum, at, count);
    const Pack<T> dy = load<T>(a.dy, at, count);
    const Pack<float> dsum = a.dsum != nullptr ? load<float>(a.dsum, at, count) : Pack<float>{};
    const float mean = count > 0 ? a.moments[2 * row] : 0;
    const float scale = count > 0 ? a.moments[2 * row + 1] : 0;

    const Elements normalised = elements_of([&](int i) { return (sum[i] - mean) * scale; });
    float means[2] = {};
    for_pack([&](int i) {
      dweight[i] += dy[i] * normalised[i];
      dbias[i] += dy[i];
      means[0] += weight[i] * dy[i];
      means[1] += weight[i] * dy[i] * normalised[i];
    });
    sum_along(means, slot);
    const float shift = a.centred ? share * means[0] : 0;
    const Elements dx = elements_of([&](int i) {
      return dsum[i] + scale * (weight[i] * dy[i] - shift - normalised[i] * share * means[1]);
    });
    store<float>(a.dx, at, count, dx);
    if (a.dbranch != nullptr) store<T>(a.dbranch, at, count, dx);
  }
  columns.save(dweight, a.partials, 0, 2);
  columns.save(dbias, a.partials, 1, 2);
}

}  // namespace bench::gpu
