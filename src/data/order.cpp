#include "order.h"

#include <bit>

#include "base/random.h"
#include "bench/base/ranges.h"

namespace bench {
namespace {

/// A Feistel network permutes the numbers of so many bits. Applied until one is below the count, it permutes
/// those.
uint64_t permuted(uint64_t position, uint64_t count, uint64_t key) {
  const auto half = static_cast<unsigned>(std::bit_width(count) + 1) / 2;
  const uint64_t mask = (uint64_t{1} << half) - 1;
  do {
    for (uint64_t round = 0; round < 4; ++round) {
      const uint64_t low = position & mask;
      position = (low << half) | (((position >> half) ^ Random(key + round, low).bits()) & mask);
    }
  } while (position >= count);
  return position;
}

}  // namespace

Order::Order(const Split& split, const FeedOptions& options, int64_t epoch) : count_(split.count()) {
  if (!options.shuffle) return;
  Random random(options.seed, epoch);
  if (split.reader && count_ > kMostHeldSamples) {
    key_ = random.bits();
  } else {
    table_ = random.permutation(count_);
  }
}

std::vector<int64_t> Order::samples(int64_t first, int64_t size) const {
  std::vector<int64_t> chosen(size);
  for (int64_t& sample : chosen) {
    sample = key_             ? static_cast<int64_t>(permuted(first, count_, *key_))
             : table_.empty() ? first
                              : table_[first];
    ++first;
  }
  return chosen;
}

torch::Tensor draws_for(std::span<const int64_t> samples, int64_t seed, int64_t epoch) {
  const uint64_t key = Random(seed, ~static_cast<uint64_t>(epoch)).bits();
  auto draws = mapped(samples, [&](int64_t sample) { return Random(key, sample).below(INT64_MAX); });
  return torch::tensor(draws, torch::kLong);
}

}  // namespace bench
