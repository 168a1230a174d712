// The maximum of each 3 x 3, at a stride of 2. It keeps four bits a value for the backward pass, where
// LibTorch keeps 64. The norm_pool kernels have BatchNorm and ReLU before it, whose outputs are never stored.
#pragma once

#include "batch_norm.cuh"
#include "images.cuh"

namespace bench::gpu {

/// A pack of one pixel's channels. The host sees that they number under 2^31.
struct PixelPack {
  __device__ PixelPack(const Images& images, unsigned number) : packs((images.channels + kPack - 1) / kPack) {
    const unsigned pixel = number / packs;
    const unsigned line = pixel / images.columns;
    pack = number - pixel * packs;
    column = static_cast<int>(pixel - line * images.columns);
    image = line / images.rows;
    row = static_cast<int>(line - image * images.rows);
    count = image < images.count ? pack_count(images.channels - pack * kPack) : 0;
  }

  __device__ unsigned pixel_of(const Images& images, int y, int x) const {
    return (image * images.rows + y) * images.columns + x;
  }
  /// The same channels' first element at another pixel, or in other images.
  __device__ Index element_of(const Images& images, int y, int x) const {
    return static_cast<Index>(pixel_of(images, y, x)) * images.channels + pack * kPack;
  }

  unsigned packs, pack, image;
  int row, column, count;
};

constexpr unsigned kNoneOfTheNine = 15;

/// Of value_of(pack, i). As in LibTorch, the first of equal values wins, and NaN always does. After a ReLU,
/// zero wins nothing.
template <class T, class Value>
__device__ inline void pool(const MaxPool& a, const PixelPack& own, bool relu, Value value_of) {
  Elements largest = elements_of([&](int /*i*/) { return relu ? 0 : __uint_as_float(0xff800000); });
  const unsigned first_inside = (own.row == 0 ? 3 : 0) + (own.column == 0 ? 1 : 0);
  unsigned winner[kPack];
  for_pack([&](int i) { winner[i] = relu ? kNoneOfTheNine : first_inside; });
#pragma unroll
  for (int down = 0; down < 3; ++down) {
    // Beyond an edge it reads the pixel at the edge, so that no load waits for a branch.
    const auto within = [](int index, int size) { return index < 0 ? 0 : index < size ? index : size - 1; };
    const int row = 2 * own.row - 1 + down;
    Pack<T> x[3];
#pragma unroll
    for (int across = 0; across < 3; ++across) {
      const int column = within(2 * own.column - 1 + across, a.input.columns);
      x[across] = load<T>(a.own.x, own.element_of(a.input, within(row, a.input.rows), column), own.count);
    }
#pragma unroll
    for (int across = 0; across < 3; ++across) {
      const bool inside = is_inside(a.input, row, 2 * own.column - 1 + across);
      for_pack([&](int i) {
        const float value = value_of(x[across], i);
        if (inside && (value > largest[i] || value != value))
          largest[i] = value, winner[i] = 3 * down + across;
      });
    }
  }
  store<T>(a.y, own.element_of(a.output, own.row, own.column), own.count, largest);
  unsigned winners = 0;
  for_pack([&](int i) { winners |= winner[i] << 4 * i; });
  a.winners[thread_in_grid()] = winners;
}

template <class T>
__global__ void __launch_bounds__(256, 3) max_pool_forward(const MaxPool a) {
  const PixelPack own(a.output, thread_in_grid());
  if (own.count > 0) pool<T>(a, own, /*relu=*/false, [](const Pack<T>& x, int i) { return x[i]; });
}

template <class T>
__global__ void __launch_bounds__(256, 2) norm_pool_forward(const MaxPool a) {
  const PixelPack own(a.output, thread_in_grid());
  if (own.count == 0) return;
  const Affine<T> norm(a.own, own.pack * kPack, own.count);
  pool<T>(a, own, /*relu=*/true, [&](const Pack<T>& x, int i) { return rounded<T>(norm(x, i)); });
}

/// Calls use(element, x, gradient) for the 2 x 2 inputs from the centre of a window on. They lie in that
/// window and three others.
template <class T, bool kReadsInputs, class Use>
__device__ inline void unpool(const MaxPool& a, const PixelPack& own, Use use) {
  constexpr unsigned kNoWinners = ~0U;
  Pack<T> x[4];
  Pack<T> dy[4];
  unsigned winners[4];
#pragma unroll
  for (int window = 0; window < 4; ++window) {
    const int row = own.row + window / 2;
    const int column = own.column + window % 2;
    const bool exists = is_inside(a.output, row, column);
    dy[window] = load<T>(a.dy, own.element_of(a.output, row, column), exists ? own.count : 0);
    winners[window] =
        exists ? a.winners[own.pixel_of(a.output, row, column) * own.packs + own.pack] : kNoWinners;
    x[window] =
        load<T>(a.own.x, own.element_of(a.input, own.row + row, own.column + column),
                kReadsInputs && is_inside(a.input, own.row + row, own.column + column) ? own.count : 0);
  }
#pragma unroll
  for (int input = 0; input < 4; ++input) {
    Elements dx{};
#pragma unroll
    for (int window = 0; window < 4; ++window) {
      const int down = 1 + input / 2 - 2 * (window / 2);
      const int across = 1 + input % 2 - 2 * (window % 2);
      if (down < 0 || across < 0) continue;
      const unsigned place = 3 * down + across;
      for_pack([&](int i) { dx[i] += (winners[window] >> 4 * i & 15) == place ? dy[window][i] : 0; });
    }
    const int row = 2 * own.row + input / 2;
    const int column = 2 * own.column + input % 2;
    if (is_inside(a.input, row, column)) use(own.element_of(a.input, row, column), x[input], dx);
  }
}

template <class T>
__global__ void __launch_bounds__(256, 3) max_pool_backward(const MaxPool a) {
  const PixelPack own(a.output, thread_in_grid());
  if (own.count == 0) return;
  unpool<T, false>(a, own, [&](Index at, const Pack<T>& /*x*/, const Elements& dx) {
    store<T>(a.own.dx, at, own.count, dx);
  });
}

/// With a row for each pixel.
__device__ inline Matrix matrix_of(const Images& images) {
  return {images.count * images.rows * images.columns, images.channels};
}

/// The same for each of a thread's rows of the outputs.
template <class T, class Use>
__device__ inline void unpool_rows(const MaxPool& a, const Columns& channels, bool upwards, Use use) {
  const unsigned packs = (a.output.channels + kPack - 1) / kPack;
  channels.walk<1>(
      upwards, [](At /*at*/, int count) { return count; },
      [&](At at, int /*count*/) {
        unpool<T, true>(a, PixelPack(a.output, at.row * packs + thread_in_grid()), use);
      });
}

template <class T>
__global__ void __launch_bounds__(256, 2) norm_pool_gradient_sums(const MaxPool a) {
  const Columns channels(matrix_of(a.output));
  const Pack<float> mean = channels.of(a.own.mean);
  Elements sums[2] = {};
  unpool_rows<T>(a, channels, /*upwards=*/true,
                 [&](Index /*at*/, const Pack<T>& x, const Elements& gradient) {
                   for_pack([&](int i) {
                     sums[0][i] += gradient[i];
                     sums[1][i] += gradient[i] * (x[i] - mean[i]);
                   });
                 });
  channels.total(sums, a.partials, [&](Index channel, const float (&totals)[2]) {
    save_gradients(a.own, channels, channel, totals[0], totals[1]);
  });
}

template <class T>
__global__ void __launch_bounds__(256, 2) norm_pool_backward(const MaxPool a) {
  const Columns channels(matrix_of(a.output));
  const InputGradient norm(a.own, channels, matrix_of(a.input).rows);
  unpool_rows<T>(a, channels, /*upwards=*/false, [&](Index at, const Pack<T>& x, const Elements& gradient) {
    store<T>(a.own.dx, at, channels.count, norm(x, gradient));
  });
}

}  // namespace bench::gpu
