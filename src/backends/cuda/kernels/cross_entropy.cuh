#pragma once

#include "sums.cuh"

namespace bench::gpu {

/// A block takes a row. One pass finds its largest logit and its sum of exponentials together (Milakov and
/// Gimelshein 2018). A second, while the row is still in the cache, writes the softmax less the target.
/// Its stores are streamed, so that they do not push out the rows that other blocks are still to read.
template <class T>
__global__ void __launch_bounds__(512, 2) cross_entropy(const CrossEntropy a) {
  constexpr Index kIgnored = -100;  // as in LibTorch
  constexpr float kLowest = -3e38F;
  const T* logits = static_cast<const T*>(a.logits) + blockIdx.x * a.pitch;
  const int classes = static_cast<int>(a.classes);
  const Index target = a.targets[blockIdx.x];
  const float missing = __uint_as_float(0x7fffffff);
  const float chosen = target >= 0 && target < classes ? widen(logits[target]) : missing;
  const auto walk = [&](int end, auto use) {
    fetch_and_use<2 * kPairsAhead<T>, int>(
        threadIdx.x * kPack, end, blockDim.x * kPack,
        [&](int at, bool /*exists*/) { return load<T>(logits, at, pack_count(classes - at)); },
        [&](int at, const Pack<T>& pack) {
          if (at + kPack <= classes) return use(at, elements_of([&](int i) { return pack[i]; }));
          use(at, elements_of([&](int i) { return at + i < classes ? pack[i] : kLowest; }));
        });
  };

  float own_largest = kLowest;
  float sum = 0;
  walk(classes, [&](int /*at*/, const Elements& x) {
    const float before = own_largest;
    for_pack([&](int i) { own_largest = fmaxf(own_largest, x[i]); });
    sum *= __expf(before - own_largest);
    for_pack([&](int i) { sum += __expf(x[i] - own_largest); });
  });
  float largest[1] = {own_largest};
  combine_along(largest, 0, [](float one, float other) { return fmaxf(one, other); });
  sum = sum_along(sum * __expf(own_largest - largest[0]), 1);
  if (threadIdx.x == 0) a.losses[blockIdx.x] = target == kIgnored ? 0 : logf(sum) + (largest[0] - chosen);
  if (a.gradient == nullptr) return;

  T* gradient = static_cast<T*>(a.gradient) + blockIdx.x * a.pitch;
  const float scale = target == kIgnored ? 0 : a.gradient_scale;
  const float share = scale / sum;
  walk(static_cast<int>(a.pitch), [&](int at, const Elements& x) {
    Elements result = elements_of([&](int i) { return share * __expf(x[i] - largest[0]); });
    if (const int own = static_cast<int>(target) - at; own >= 0 && own < kPack)
      for_pack([&](int i) { result[i] -= i == own ? scale : 0; });
    store<T, /*kStreamed=*/true>(gradient, at, pack_count(a.pitch - at), result);
  });
}

}  // namespace bench::gpu
