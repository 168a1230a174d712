// The maximum of each 3 x 3, at a stride of 2. It keeps four bits a value for the backward pass, where
// LibTorch keeps 64.
#pragma once

#include "images.cuh"

namespace bench::gpu {

/// A pack of one pixel's channels. A thread has one, and the host sees that they number under 2^31.
struct PixelPack {
  __device__ explicit PixelPack(const Images& images) : packs((images.channels + kPack - 1) / kPack) {
    const auto thread = static_cast<unsigned>(thread_in_grid());
    const unsigned pixel = thread / packs;
    const unsigned line = pixel / images.columns;
    pack = thread - pixel * packs;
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

/// As in LibTorch, the first of equal values wins, and NaN always does.
template <class T>
__global__ void __launch_bounds__(256, 3) max_pool_forward(const MaxPool a) {
  const PixelPack own(a.output);
  if (own.count == 0) return;
  Elements largest = elements_of([](int /*i*/) { return __uint_as_float(0xff800000); });
  const unsigned first_inside = (own.row == 0 ? 3 : 0) + (own.column == 0 ? 1 : 0);
  unsigned winner[kPack];
  for_pack([&](int i) { winner[i] = first_inside; });
#pragma unroll
  for (int down = 0; down < 3; ++down) {
    // Beyond an edge it reads the pixel at the edge, so that no load waits for a branch.
    const auto within = [](int index, int size) { return index < 0 ? 0 : index < size ? index : size - 1; };
    const int row = 2 * own.row - 1 + down;
    Pack<T> x[3];
#pragma unroll
    for (int across = 0; across < 3; ++across) {
      const int column = within(2 * own.column - 1 + across, a.input.columns);
      x[across] = load<T>(a.x, own.element_of(a.input, within(row, a.input.rows), column), own.count);
    }
#pragma unroll
    for (int across = 0; across < 3; ++across) {
      const bool inside = is_inside(a.input, row, 2 * own.column - 1 + across);
      for_pack([&](int i) {
        const float value = x[across][i];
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

/// A thread has the 2 x 2 inputs from the centre of a window on. They lie in that window and three others.
template <class T>
__global__ void __launch_bounds__(256, 3) max_pool_backward(const MaxPool a) {
  const PixelPack own(a.output);
  if (own.count == 0) return;
  constexpr unsigned kNoWinners = ~0U;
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
    if (is_inside(a.input, row, column)) store<T>(a.dx, own.element_of(a.input, row, column), own.count, dx);
  }
}

}  // namespace bench::gpu
