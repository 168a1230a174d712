// Included once for each SIMD target, after highway.h.
#if defined(BENCH_ACTIVATIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BENCH_ACTIVATIONS_INL_H
#undef BENCH_ACTIVATIONS_INL_H
#else
#define BENCH_ACTIVATIONS_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Held well within float32's normal range, where arithmetic is fast and 2^n is only a matter of bits. NaN
/// stays NaN.
template <class D, class V>
HWY_INLINE V bounded_exp(D d, V x) {
  const V bounded = hn::Clamp(x, hn::Set(d, -60.0F), hn::Set(d, 60.0F));
  const auto n = hn::NearestInt(hn::Mul(bounded, hn::Set(d, std::numbers::log2e_v<float>)));
  // ln 2 in two parts, of which the first times n is exact.
  V rest = hn::NegMulAdd(hn::ConvertTo(d, n), hn::Set(d, 0.693359375F), bounded);
  rest = hn::NegMulAdd(hn::ConvertTo(d, n), hn::Set(d, static_cast<float>(std::numbers::ln2 - 0.693359375)),
                       rest);
  V series = hn::Set(d, 1.0F / 720);
  for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
    series = hn::MulAdd(series, rest, hn::Set(d, term));
  const auto bits = hn::Add(hn::BitCast(hn::RebindToSigned<D>(), series), hn::ShiftLeft<23>(n));
  return hn::IfThenElse(hn::IsNaN(x), x, hn::BitCast(d, bits));
}

template <class D, class V>
HWY_INLINE V sigmoid(D d, V x) {
  return hn::Div(hn::Set(d, 1.0F), hn::Add(hn::Set(d, 1.0F), bounded_exp(d, hn::Neg(x))));
}

template <class D, class V>
HWY_INLINE V tangent(D d, V x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(d, x));
}

/// The derivatives, from the functions' values.
template <class V>
HWY_INLINE V sigmoid_slope(V y) {
  return hn::NegMulAdd(y, y, y);
}

template <class D, class V>
HWY_INLINE V tangent_slope(D d, V y) {
  return hn::NegMulAdd(y, y, hn::Set(d, 1.0F));
}

/// Calls visit(tag, index) for whole vectors of [0, count), then for each value that is left.
template <class Visit>
HWY_INLINE void for_each_vector(int64_t count, const Visit& visit) {
  const hn::ScalableTag<float> whole;
  const auto lanes = static_cast<int64_t>(hn::Lanes(whole));
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) visit(whole, i);
  for (; i < count; ++i) visit(hn::CappedTag<float, 1>(), i);
}

}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
