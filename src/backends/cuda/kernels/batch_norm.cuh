// BatchNorm with the shortcut and ReLU. Each direction is a pass for the channels' sums and a pass that uses
// them.
#pragma once

#include "sums.cuh"

namespace bench::gpu {

/// Of the distances from the first pixel, and of their squares, so that a large mean does not cancel.
template <class T>
__global__ void __launch_bounds__(256, 3) batch_norm_sums(const BatchNorm a) {
  const Columns channels(a.shape);
  const Pack<T> origin = channels.of<T>(a.x);
  Elements sums{};
  Elements squares{};
  channels.walk<2 * kPairsAhead<T>>(
      /*upwards=*/true, [&](At at, int count) { return load<T>(a.x, at, count); },
      [&](At /*at*/, const Pack<T>& x) {
        for_pack([&](int i) {
          sums[i] += x[i] - origin[i];
          squares[i] += (x[i] - origin[i]) * (x[i] - origin[i]);
        });
      });
  channels.save(sums, a.partials, 0, 2);
  channels.save(squares, a.partials, 1, 2);
}

template <class T>
__global__ void __launch_bounds__(512) batch_norm_moments(const BatchMoments a) {
  float totals[2];
  if (!total_partials(a.partials, totals)) return;
  const Index channel = thread_in_grid();
  const auto count = static_cast<float>(a.shape.rows);
  const float distance = totals[0] / count;
  const float mean = widen(static_cast<const T*>(a.x)[channel]) + distance;
  const float spread = totals[1] / count - distance * distance;
  const float variance = spread < 0 ? 0 : spread;
  a.moments[channel] = mean;
  a.moments[a.shape.columns + channel] = variance;
  a.running_mean[channel] += a.momentum * (mean - a.running_mean[channel]);
  a.running_variance[channel] += a.momentum * (variance * count / (count - 1) - a.running_variance[channel]);
  if (channel == 0) ++*a.batches;
}

__device__ inline Elements reciprocal_deviations(const BatchNorm& a, const Columns& channels) {
  const Pack<float> variance = channels.of(a.variance);
  return elements_of([&](int i) { return rsqrtf(variance[i] + a.epsilon); });
}

/// A pack's byte of the ReLU's bits.
__device__ inline Index byte_of(const BatchNorm& a, At at) {
  return static_cast<Index>(at.row) * ((static_cast<unsigned>(a.shape.columns) + kPack - 1) / kPack) +
         thread_in_grid();
}

template <class T>
__global__ void __launch_bounds__(256, 3) batch_norm_forward(const BatchNorm a) {
  const Columns channels(a.shape);
  const Pack<float> mean = channels.of(a.mean);
  const Pack<float> weight = channels.of(a.weight);
  const Pack<float> bias = channels.of(a.bias);
  Elements scale = reciprocal_deviations(a, channels);
  for_pack([&](int i) { scale[i] *= weight[i]; });
  // Beside 16 bits' rounding, what cancels in x scale - mean scale is nothing, and it saves registers.
  const auto origin = [&](int i) { return kSame<T, float> ? mean[i] : 0; };
  const Elements shift = elements_of([&](int i) { return bias[i] - (mean[i] - origin(i)) * scale[i]; });
  const auto finish = [&](At at, const Pack<T>& x, auto shortcut) {
    Elements y = elements_of([&](int i) { return (x[i] - origin(i)) * scale[i] + shift[i] + shortcut(i); });
    unsigned passed = 0;
    for_pack([&](int i) {
      const bool stopped = a.relu && y[i] <= 0;  // NaN goes on, so that divergence shows
      passed |= stopped ? 0 : 1 << i;
      if (stopped) y[i] = 0;
    });
    store<T>(a.y, at, channels.count, y);
    if (a.passed != nullptr) a.passed[byte_of(a, at)] = passed;
  };
  if (a.shortcut == nullptr) {
    return channels.walk<2 * kPairsAhead<T>>(
        /*upwards=*/false, [&](At at, int count) { return load<T>(a.x, at, count); },
        [&](At at, const Pack<T>& x) { finish(at, x, [](int /*i*/) { return -0.0F; }); });
  }
  channels.walk<kPairsAhead<T>>(
      /*upwards=*/false,
      [&](At at, int count) { return TwoPacks<T>{load<T>(a.x, at, count), load<T>(a.shortcut, at, count)}; },
      [&](At at, const TwoPacks<T>& in) { finish(at, in.x, [&](int i) { return in.other[i]; }); });
}

/// Calls use(at, x, gradient) with the gradient that the ReLU lets back.
template <class T, class Use>
__device__ inline void walk_gradients(const BatchNorm& a, const Columns& channels, bool upwards, Use use) {
  struct Fetched {
    Pack<T> x, dy;
    unsigned passed;
  };
  channels.walk<kPairsAhead<T>>(
      upwards,
      [&](At at, int count) {
        return Fetched{load<T>(a.x, at, count), load<T>(a.dy, at, count),
                       a.passed != nullptr && count > 0 ? a.passed[byte_of(a, at)] : 0xffU};
      },
      [&](At at, const Fetched& in) {
        use(at, in.x, elements_of([&](int i) { return (in.passed >> i & 1) != 0 ? in.dy[i] : 0; }));
      });
}

template <class T>
__global__ void __launch_bounds__(256, 3) batch_norm_gradient_sums(const BatchNorm a) {
  const Columns channels(a.shape);
  const Pack<float> mean = channels.of(a.mean);
  Elements dbias{};
  Elements dweight{};
  walk_gradients<T>(a, channels, /*upwards=*/true,
                    [&](At /*at*/, const Pack<T>& x, const Elements& gradient) {
                      for_pack([&](int i) {
                        dbias[i] += gradient[i];
                        dweight[i] += gradient[i] * (x[i] - mean[i]);
                      });
                    });
  const Elements scale = reciprocal_deviations(a, channels);
  channels.save(dbias, a.partials, 0, 2);
  channels.save(elements_of([&](int i) { return dweight[i] * scale[i]; }), a.partials, 1, 2);
}

/// With n the normalised value and g its gradient: dx = weight scale (g - mean(g) - n mean(g n)).
template <class T>
__global__ void __launch_bounds__(256, 3) batch_norm_backward(const BatchNorm a) {
  const Columns channels(a.shape);
  const float share = 1 / static_cast<float>(a.shape.rows);
  const Pack<float> mean = channels.of(a.mean);
  const Pack<float> weight = channels.of(a.weight);
  const Pack<float> dbias = channels.of(a.totals);
  const Pack<float> dweight = channels.of(a.totals + a.shape.columns);
  const Elements scale = reciprocal_deviations(a, channels);
  const Elements gain = elements_of([&](int i) { return weight[i] * scale[i]; });
  const Elements slope = elements_of([&](int i) { return share * dweight[i] * scale[i]; });
  const Elements shift = elements_of([&](int i) { return share * dbias[i] - slope[i] * mean[i]; });
  walk_gradients<T>(a, channels, /*upwards=*/false, [&](At at, const Pack<T>& x, const Elements& gradient) {
    store<T>(a.dx, at, channels.count,
             elements_of([&](int i) { return gain[i] * (gradient[i] - (slope[i] * x[i] + shift[i])); }));
    if (a.dshortcut != nullptr) store<T>(a.dshortcut, at, channels.count, gradient);
  });
}

}  // namespace bench::gpu
