// Included once for each SIMD target, after highway.h.
#if defined(BENCH_CONV_POOL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BENCH_CONV_POOL_INL_H
#undef BENCH_CONV_POOL_INL_H
#else
#define BENCH_CONV_POOL_INL_H
#endif

#include "vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {

inline constexpr int kSize = 5;

using Narrow =
    hn::CappedTag<float, 8>;  // for a few channels, of which a wider vector would be mostly padding
using NarrowVector = hn::Vec<Narrow>;
inline constexpr int64_t kNarrowLanes = hn::MaxLanes(Narrow());

/// One sample with its zero border, and the order of its pooling windows.
struct Sample {
  explicit Sample(const PooledShape& sizes)
      : shape(sizes),
        row(shape.padded_width * shape.in),
        run(kSize * shape.in),
        windows(shape.down * shape.across),
        corners(windows + 2),
        padded(shape.pixels * shape.in + 2 * kLanes, 0.0F) {
    for (int64_t i = 0; i < windows + 2; ++i) {  // spare entries let windows be taken in groups
      const int64_t window = std::min(i, windows - 1);
      corners[i] =
          static_cast<int32_t>(2 * (window / shape.across * shape.padded_width + window % shape.across));
    }
  }

  const PooledShape& shape;
  int64_t row;  // floats from one row of pixels to the next
  int64_t run;  // floats under one row of a filter
  int64_t windows;
  Buffer<int32_t> corners;  // each window's first pixel
  Buffer<> padded;
};

/// The bits of a winner: where in its window it lies, and whether ReLU stops its gradient.
inline constexpr int kRight = 1, kLower = 2, kStopped = 4;

/// ReLU of the largest of a window's four sums. Of equals, the first wins.
template <class D, class V, class Integers>
HWY_INLINE V pooled(D d, const V (&sums)[4], Integers& winner) {
  const hn::RebindToSigned<D> integers;
  V best = sums[0];
  winner = hn::Zero(integers);
  BENCH_UNROLL
  for (int i = 1; i < 4; ++i) {
    const auto wins = hn::Or(hn::Gt(sums[i], best), hn::IsNaN(sums[i]));
    best = hn::IfThenElse(wins, sums[i], best);
    winner = hn::IfThenElse(hn::RebindMask(integers, wins), hn::Set(integers, i), winner);
  }
  const auto stopped = hn::Le(best, hn::Zero(d));
  winner =
      hn::IfThenElse(hn::RebindMask(integers, stopped), hn::Or(winner, hn::Set(integers, kStopped)), winner);
  return hn::IfThenZeroElse(stopped, best);
}

}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
