#pragma once

#include "packs.cuh"

namespace bench::gpu {

/// The angles of a pack of a head's values, whose partners lie `apart` from them.
struct Turn {
  const float *cosines, *sines;
  Index at;
  int apart, count;

  /// A gradient turns back.
  template <class Values>
  __device__ Elements operator()(const Values& own, const Values& partner, bool back) const {
    const Pack<float> cosine = load<float>(cosines, at, count);
    const Pack<float> sine = load<float>(sines, back ? at + apart : at, count);
    const float sign = (apart > 0) == back ? 1 : -1;
    return elements_of([&](int i) { return own[i] * cosine[i] + sign * partner[i] * sine[i]; });
  }
  __device__ Turn of_partner() const { return {cosines, sines, at + apart, -apart, count}; }
};

/// A thread turns a pack of a head's first half with its partners in the second.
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
  const Turn turn{a.cosines, a.sines, head / a.heads % a.tokens * a.size + column, half, count};
  store<T>(a.y, at, count, turn(first, second, a.backward));
  store<T>(a.y, at + half, count, turn.of_partner()(second, first, a.backward));
}

}  // namespace bench::gpu
