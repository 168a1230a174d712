// Takes a part of a labelled set so that it has every class, even if the set is sorted by label.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace bench::io {

using Labels = std::span<const int64_t>;

/// The first `count` rows if they are a fair sample, and else the first of each class by its share. In order.
std::vector<int64_t> limited_rows(Labels labels, int64_t count);

struct HoldOut {
  std::vector<int64_t> train, test;  // rows, in order
  bool by_class = false;
};

/// The last sixth is for testing if it is a fair sample and that is allowed, and else that of each class.
HoldOut hold_out(Labels labels, bool by_class = false);

}  // namespace bench::io
