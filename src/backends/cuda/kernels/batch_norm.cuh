// BatchNorm with the shortcut and ReLU. Each direction is a pass for the channels' sums and a pass that uses
// them. With kNorms of 2, the shortcut has a BatchNorm of its own.
#pragma once

#include "sums.cuh"

namespace bench::gpu {

/// From the distances to the first pixel, and their squares, so that a large mean does not cancel.
template <class T>
__global__ void __launch_bounds__(256, 3) batch_norm_moments(const BatchMoments a) {
  const Columns channels(a.shape);
  const Pack<T> origin = channels.of<T>(a.x);
  Elements sums[2] = {};
  channels.walk<2 * kPairsAhead<T>>(
      /*upwards=*/true, [&](At at, int count) { return load<T>(a.x, at, count); },
      [&](At /*at*/, const Pack<T>& x) {
        for_pack([&](int i) {
          sums[0][i] += x[i] - origin[i];
          sums[1][i] += (x[i] - origin[i]) * (x[i] - origin[i]);
        });
      });
  channels.total(sums, a.partials, [&](Index channel, const float (&totals)[2]) {
    const auto count = static_cast<float>(a.shape.rows);
    const float distance = totals[0] / count;
    const float mean = widen(static_cast<const T*>(a.x)[channel]) + distance;
    const float spread = totals[1] / count - distance * distance;
    const float variance = spread < 0 ? 0 : spread;
    a.moments[channel] = mean;
    a.moments[a.shape.columns + channel] = variance;
    a.running_mean[channel] += a.momentum * (mean - a.running_mean[channel]);
    a.running_variance[channel] +=
        a.momentum * (variance * count / (count - 1) - a.running_variance[channel]);
    if (channel == 0) ++*a.batches;
  });
}

/// BatchNorm's forward pass, on a pack of channels.
template <class T>
struct Affine {
  __device__ Affine(const Normalised& norm, Index first, int count)
      : mean(load<float>(norm.mean, first, count)) {
    const Pack<float> variance = load<float>(norm.variance, first, count);
    const Pack<float> weight = load<float>(norm.weight, first, count);
    const Pack<float> bias = load<float>(norm.bias, first, count);
    scale = elements_of([&](int i) { return weight[i] * rsqrtf(variance[i] + norm.epsilon); });
    shift = elements_of([&](int i) { return bias[i] - (mean[i] - origin(i)) * scale[i]; });
  }
  __device__ float operator()(const Pack<T>& x, int i) const {
    return (x[i] - origin(i)) * scale[i] + shift[i];
  }
  /// Beside 16 bits' rounding, what cancels in x scale - mean scale is nothing, and it saves registers.
  __device__ float origin(int i) const { return kSame<T, float> ? mean[i] : 0; }

  Pack<float> mean;
  Elements scale, shift;
};

/// And its backward pass. With n the normalised value and g its gradient, dx = weight scale (g - mean(g) - n
/// mean(g n)).
struct InputGradient {
  __device__ InputGradient(const Normalised& norm, const Columns& channels, Index pixels) {
    const float share = 1 / static_cast<float>(pixels);
    const Pack<float> mean = channels.of(norm.mean);
    const Pack<float> variance = channels.of(norm.variance);
    const Pack<float> weight = channels.of(norm.weight);
    const Pack<float> dbias = channels.of(norm.totals);
    const Pack<float> dweight = channels.of(norm.totals + channels.shape.columns);
    for_pack([&](int i) {
      const float scale = rsqrtf(variance[i] + norm.epsilon);
      gain[i] = weight[i] * scale;
      slope[i] = share * dweight[i] * scale;
      shift[i] = share * dbias[i] - slope[i] * mean[i];
    });
  }
  template <class T>
  __device__ Elements operator()(const Pack<T>& x, const Elements& gradient) const {
    return elements_of([&](int i) { return gain[i] * (gradient[i] - (slope[i] * x[i] + shift[i])); });
  }

  Elements gain, slope, shift;
};

/// From a channel's sums of the gradient, and of that times the distance from the mean.
__device__ inline void save_gradients(const Normalised& norm, const Columns& channels, Index channel,
                                      float sum, float moment) {
  norm.totals[channel] = sum;
  norm.totals[channels.shape.columns + channel] = moment * rsqrtf(norm.variance[channel] + norm.epsilon);
}

/// A pack's byte of the ReLU's bits.
__device__ inline Index byte_of(const BatchNorm& a, At at) {
  return static_cast<Index>(at.row) * ((static_cast<unsigned>(a.shape.columns) + kPack - 1) / kPack) +
         thread_in_grid();
}

template <class T, int kNorms>
__global__ void __launch_bounds__(256, 4 - kNorms) batch_norm_forward(const BatchNorm a) {
  const Columns channels(a.shape);
  const Affine<T> own(a.own, channels.first, channels.count);
  const auto finish = [&](At at, const Pack<T>& x, auto shortcut) {
    Elements y = elements_of([&](int i) { return own(x, i) + shortcut(i); });
    unsigned passed = 0;
    for_pack([&](int i) {
      const bool stopped = a.relu && y[i] <= 0;  // NaN goes on, so that divergence shows
      passed |= stopped ? 0 : 1 << i;
      if (stopped) y[i] = 0;
    });
    store<T>(a.y, at, channels.count, y);
    if (a.passed != nullptr) a.passed[byte_of(a, at)] = passed;
  };
  if (kNorms == 1 && a.shortcut.x == nullptr) {
    return channels.walk<2 * kPairsAhead<T>>(
        /*upwards=*/false, [&](At at, int count) { return load<T>(a.own.x, at, count); },
        [&](At at, const Pack<T>& x) { finish(at, x, [](int /*i*/) { return -0.0F; }); });
  }
  const Affine<T> other(a.shortcut, channels.first, kNorms == 2 ? channels.count : 0);
  channels.walk<kNorms * kPairsAhead<T>>(
      /*upwards=*/false,
      [&](At at, int count) {
        return TwoPacks<T>{load<T>(a.own.x, at, count), load<T>(a.shortcut.x, at, count)};
      },
      [&](At at, const TwoPacks<T>& in) {
        finish(at, in.x, [&](int i) { return kNorms == 2 ? other(in.other, i) : in.other[i]; });
      });
}

/// Calls use(at, x, the shortcut, gradient) with the gradient that the ReLU lets back. If it kJoins, that is
/// the sum of two.
template <class T, int kNorms, bool kJoins, class Use>
__device__ inline void walk_gradients(const BatchNorm& a, const Columns& channels, bool upwards, Use use) {
  struct Fetched {
    Pack<T> x, shortcut, dy, other_dy;
    unsigned passed;
  };
  channels.walk<kPairsAhead<T>>(
      upwards,
      [&](At at, int count) {
        return Fetched{load<T>(a.own.x, at, count), load<T>(a.shortcut.x, at, kNorms == 2 ? count : 0),
                       load<T>(a.dy, at, count), load<T>(a.other_dy, at, kJoins ? count : 0),
                       a.passed != nullptr && count > 0 ? a.passed[byte_of(a, at)] : 0xffU};
      },
      [&](At at, const Fetched& in) {
        use(at, in.x, in.shortcut, elements_of([&](int i) {
              return (in.passed >> i & 1) == 0 ? 0
                     : kJoins                  ? rounded<T>(in.dy[i] + in.other_dy[i])
                                               : in.dy[i];
            }));
      });
}

template <class T, int kNorms>
__global__ void __launch_bounds__(256, 4 - kNorms) batch_norm_gradient_sums(const BatchNorm a) {
  const Columns channels(a.shape);
  const Pack<float> mean = channels.of(a.own.mean);
  const Pack<float> other_mean = kNorms == 2 ? channels.of(a.shortcut.mean) : Pack<float>{};
  Elements sums[1 + kNorms] = {};
  const auto add = [&](At at, const Pack<T>& x, const Pack<T>& shortcut, const Elements& gradient) {
    for_pack([&](int i) {
      sums[0][i] += gradient[i];
      sums[1][i] += gradient[i] * (x[i] - mean[i]);
      if constexpr (kNorms == 2) sums[2][i] += gradient[i] * (shortcut[i] - other_mean[i]);
    });
    if (a.dsum != nullptr) store<T>(a.dsum, at, channels.count, gradient);
  };
  if (a.other_dy != nullptr) {
    walk_gradients<T, kNorms, true>(a, channels, /*upwards=*/true, add);
  } else {
    walk_gradients<T, kNorms, false>(a, channels, /*upwards=*/true, add);
  }
  channels.total(sums, a.partials, [&](Index channel, const float (&totals)[1 + kNorms]) {
    save_gradients(a.own, channels, channel, totals[0], totals[1]);
    if (kNorms == 2) save_gradients(a.shortcut, channels, channel, totals[0], totals[kNorms]);
  });
}

template <class T, int kNorms>
__global__ void __launch_bounds__(256, 4 - kNorms) batch_norm_backward(const BatchNorm a) {
  const Columns channels(a.shape);
  const InputGradient own(a.own, channels, a.shape.rows);
  const InputGradient other(kNorms == 2 ? a.shortcut : a.own, channels, a.shape.rows);
  walk_gradients<T, kNorms, false>(
      a, channels, /*upwards=*/false,
      [&](At at, const Pack<T>& x, const Pack<T>& shortcut, const Elements& gradient) {
        store<T>(a.own.dx, at, channels.count, own(x, gradient));
        if (kNorms == 2) store<T>(a.shortcut.dx, at, channels.count, other(shortcut, gradient));
      });
}

}  // namespace bench::gpu
