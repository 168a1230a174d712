#pragma once

#include "packs.cuh"

namespace bench::gpu {

/// A thread turns a pack of a head's first half with its partners in the second. The gradient turns back.
template <class T>
__global__ void __launch_bounds__(256) rope(const Rope a) {
  const int half = a.size / 2;
  const int packs = (half + kPack - 1) / kPack;
  const Index head = thread_in_grid() / packs;
  if (head >= a.count) return;
  const int column = static_cast<int>(thread_in_grid() - head * packs) * kPack;
  const int count = pack_count(half - column);
  const Index at = head * a.size + column;
  const Pack<T> first = load<T>(a.x, at, count);
  const Pack<T> second = load<T>(a.x, at + half, count);

  const Index angle = head / a.heads % a.tokens * a.size + column;
  const auto turn = [&](const Pack<T>& own, const Pack<T>& partner, int offset, float sign) {
    const Pack<float> cosines = load<float>(a.cosines, angle + offset, count);
    const Pack<float> sines = load<float>(a.sines, angle + (a.backward ? half - offset : offset), count);
    store<T>(a.y, at + offset, count,
             elements_of([&](int i) { return own[i] * cosines[i] + sign * partner[i] * sines[i]; }));
  };
  turn(first, second, 0, a.backward ? 1 : -1);
  turn(second, first, half, a.backward ? -1 : 1);
}

}  // namespace bench::gpu
