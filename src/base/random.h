#pragma once

#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

namespace bench {

/// SplitMix64. Unlike <random>'s distributions and std::shuffle, it gives the same draws with every compiler.
class Random {
 public:
  /// Different `stream`s of one seed are unrelated.
  Random(uint64_t seed, uint64_t stream) : state_(mix(mix(seed) + stream)) {}

  uint64_t bits() { return mix(state_ += 0x9e3779b97f4a7c15U); }
  int64_t below(int64_t bound) { return static_cast<int64_t>(bits() % static_cast<uint64_t>(bound)); }

  std::vector<int64_t> permutation(int64_t count) {
    std::vector<int64_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    for (int64_t i = count - 1; i > 0; --i) std::swap(order[i], order[below(i + 1)]);
    return order;
  }

 private:
  static uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27U)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31U);
  }

  uint64_t state_;
};

}  // namespace bench
