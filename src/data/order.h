#pragma once

#include <span>

#include "feed.h"

namespace bench {

/// A Reader's split with more samples is never held, and neither is its order.
inline constexpr int64_t kMostHeldSamples = 1 << 20;

/// The samples of an epoch in turn. LibTorch's RandomSampler would shift with every other random draw.
class Order {
 public:
  Order(const Split& split, const FeedOptions& options, int64_t epoch);

  int64_t count() const { return count_; }
  /// Those at `size` positions from `first` on.
  std::vector<int64_t> samples(int64_t first, int64_t size) const;

 private:
  int64_t count_;
  std::vector<int64_t> table_;
  std::optional<uint64_t> key_;  // of a permutation that is computed
};

/// For a Transform or a Reader.
torch::Tensor draws_for(std::span<const int64_t> samples, int64_t seed, int64_t epoch);

}  // namespace bench
