#include "moments.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "moments.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

/// A few rows are summed in float32 about the first of them, so that the variance is not a small difference
/// of large sums. Only float64 sees the values' full size.
void sum_block(int64_t rows, int64_t columns, const float* first, int64_t stride, double* HWY_RESTRICT sums,
               double* HWY_RESTRICT squares) {
  for_each_vector(columns, [&](int64_t column, int64_t lanes) BENCH_INLINE {
    const Vector centre = load(first + column, lanes);
    Vector plain[2] = {zeros(), zeros()};
    Vector squared[2] = {zeros(), zeros()};
    for (int64_t row = rows % 2; row < rows; row += 2) {  // the first adds nothing
      BENCH_UNROLL
      for (int i = 0; i < 2; ++i) {
        const Vector deviation = hn::Sub(load(first + (row + i) * stride + column, lanes), centre);
        plain[i] = hn::Add(plain[i], deviation);
        squared[i] = hn::MulAdd(deviation, deviation, squared[i]);
      }
    }
    HWY_ALIGN float found[2][kLanes];
    store(hn::Add(plain[0], plain[1]), found[0]);
    store(hn::Add(squared[0], squared[1]), found[1]);
    for (int64_t i = 0; i < lanes; ++i) {
      const double about = first[column + i];
      const double sum = found[0][i] + static_cast<double>(rows) * about;
      sums[column + i] += sum;
      squares[column + i] += found[1][i] + about * (found[0][i] + sum);
    }
  });
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(sum_block);

void MomentSums::add(const Block& block, const float* first) const {
  constexpr int64_t kMostRows = 48;
  if (wanted_.mean == nullptr) return;
  double* sums = sums_.of(block.part) + block.column;
  for (int64_t row = 0; row < block.rows; row += kMostRows) {
    HWY_DYNAMIC_DISPATCH(sum_block)(std::min(kMostRows, block.rows - row), block.columns,
                                    first + row * columns_, columns_, sums, sums + columns_);
  }
}

void MomentSums::finish(int64_t rows) const {
  if (wanted_.mean == nullptr) return;
  const double* totals = sums_.total();
  for (int64_t column = 0; column < columns_; ++column) {
    const double mean = totals[column] / static_cast<double>(rows);
    wanted_.mean[column] = static_cast<float>(mean);
    wanted_.variance[column] = static_cast<float>(
        std::max(totals[columns_ + column] / static_cast<double>(rows) - mean * mean, 0.0));
  }
}

void channel_moments(const Pool& pool, int64_t rows, int64_t channels, const float* x,
                     const Moments& moments) {
  const MomentSums sums(pool, channels, moments);
  share_out(pool, rows, [&](const Share& share) {
    sums.add({share.begin, share.end - share.begin, 0, channels, share.part}, x + share.begin * channels);
  });
  sums.finish(rows);
}

}  // namespace bench::kernels
#endif
