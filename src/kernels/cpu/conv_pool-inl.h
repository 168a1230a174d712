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

/// ReLU of the largest of a window's four sums. `position` gets that pixel. Of equals, the first wins.
template <class D, class V>
HWY_INLINE V pooled(D d, const V (&sums)[4], int64_t corner, int64_t width, V& position) {
  V best = sums[0];
  position = hn::Zero(d);
  BENCH_UNROLL
  for (int i = 1; i < 4; ++i) {
    const auto wins = hn::Or(hn::Gt(sums[i], best), hn::IsNaN(sums[i]));
    best = hn::IfThenElse(wins, sums[i], best);
    const int64_t offset = i / 2 * width + i % 2;
    position = hn::IfThenElse(wins, hn::Set(d, static_cast<float>(offset)), position);
  }
  position = hn::Add(position, hn::Set(d, static_cast<float>(corner)));
  return hn::IfThenZeroElse(hn::Lt(best, hn::Zero(d)), best);
}

}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
