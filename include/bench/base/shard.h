#pragma once

#include <cstdint>

namespace bench {

/// One rank's part of some items. The first ranks have one more where they do not divide evenly, and the last
/// may have none.
struct Shard {
  int64_t rank = 0;
  int64_t ranks = 1;

  int64_t begin(int64_t items) const {
    return rank * (items / ranks) + (rank < items % ranks ? rank : items % ranks);
  }
  int64_t count(int64_t items) const { return items / ranks + (rank < items % ranks ? 1 : 0); }
};

}  // namespace bench
