#pragma once

#include "product.h"

namespace bench::kernels {

/// Gathers the moments of a dense matrix's columns, a block at a time. It does nothing if none are wanted.
class MomentSums {
 public:
  MomentSums(const Pool& pool, int64_t columns, const Moments& wanted)
      : columns_(columns), wanted_(wanted), sums_(pool.threads, wanted.mean != nullptr ? 2 * columns : 0) {}

  /// `first` is the block's first value.
  void add(const Block& block, const float* first) const;
  void finish(int64_t rows) const;

 private:
  int64_t columns_;
  Moments wanted_;
  PartialSums<double> sums_;  // of the values, and then of their squares
};

}  // namespace bench::kernels
