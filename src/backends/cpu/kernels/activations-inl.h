// Included once for each SIMD target, after highway.h.
#if defined(BENCH_ACTIVATIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BENCH_ACTIVATIONS_INL_H
#undef BENCH_ACTIVATIONS_INL_H
#else
#define BENCH_ACTIVATIONS_INL_H
#endif

#include <numbers>

#include "vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {

/// exp(x) as 2^n (1 + fraction), where `exponent` is n in a float's place for it.
struct Exponential {
  /// x is held well within float32's normal range, where arithmetic is fast and 2^n is only a matter of bits.
  explicit HWY_INLINE Exponential(Vector x) {
    const Vector bounded = hn::Clamp(x, all(-60.0F), all(60.0F));
    const auto n = hn::NearestInt(hn::Mul(bounded, all(std::numbers::log2e_v<float>)));
    exponent = hn::ShiftLeft<23>(n);
    // ln 2 in two parts, of which the first times n is exact.
    rest = hn::NegMulAdd(hn::ConvertTo(Tag(), n), all(0.693359375F), bounded);
    rest = hn::NegMulAdd(hn::ConvertTo(Tag(), n), all(static_cast<float>(std::numbers::ln2 - 0.693359375)),
                         rest);
    series = all(1.0F / 720);
    for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F})
      series = hn::MulAdd(series, rest, all(term));
  }
  HWY_INLINE Vector scaled(Vector value) const {
    return hn::BitCast(Tag(), hn::Add(hn::BitCast(hn::RebindToSigned<Tag>(), value), exponent));
  }

  hn::Vec<hn::RebindToSigned<Tag>> exponent;
  Vector rest, series;  // whose product is the fraction
};

/// NaN stays NaN.
HWY_INLINE Vector bounded_exp(Vector x) {
  const Exponential e(x);
  return hn::IfThenElse(hn::IsNaN(x), x, e.scaled(hn::MulAdd(e.series, e.rest, all(1))));
}

/// Unlike Max, this keeps NaN.
HWY_INLINE Vector relu(Vector x) { return hn::IfThenZeroElse(hn::Le(x, zeros()), x); }
/// The gradient where ReLU, which gave y, passed its input.
HWY_INLINE Vector through_relu(Vector gradient, Vector y) {
  return hn::IfThenZeroElse(hn::Le(y, zeros()), gradient);
}

HWY_INLINE Vector sigmoid(Vector x) { return hn::Div(all(1), hn::Add(all(1), bounded_exp(hn::Neg(x)))); }
/// From exp(2x) - 1, which keeps its digits near 0.
HWY_INLINE Vector tangent(Vector x) {
  const Exponential e(hn::Add(x, x));
  const Vector power = e.scaled(all(1));
  const Vector above = hn::MulAdd(hn::Mul(e.series, e.rest), power, hn::Sub(power, all(1)));
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Div(above, hn::Add(above, all(2))));
}

/// The derivatives, from the functions' values.
HWY_INLINE Vector sigmoid_slope(Vector y) { return hn::NegMulAdd(y, y, y); }
HWY_INLINE Vector tangent_slope(Vector y) { return hn::NegMulAdd(y, y, all(1)); }

struct Sloped {
  Vector value, slope;
};

/// The normal distribution's tail is formula 26.2.17 of Abramowitz and Stegun, which is within 7.5e-8.
HWY_INLINE Sloped gelu(Vector x) {
  constexpr auto kPeak = static_cast<float>(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  const Vector density = hn::Mul(all(kPeak), bounded_exp(hn::Mul(hn::Mul(x, all(-0.5F)), x)));
  const Vector t = hn::Div(all(1), hn::MulAdd(hn::Abs(x), all(0.2316419F), all(1)));
  Vector series = all(1.330274429F);
  for (const float term : {-1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F})
    series = hn::MulAdd(series, t, all(term));
  const Vector tail = hn::Mul(hn::Mul(series, t), density);
  const Vector below = hn::IfThenElse(hn::Lt(x, zeros()), tail, hn::Sub(all(1), tail));
  return {hn::Mul(x, below), hn::MulAdd(x, density, below)};
}

/// (1 + tanh(u)) / 2 is the sigmoid of 2u.
HWY_INLINE Sloped tanh_gelu(Vector x) {
  constexpr auto kLinear = static_cast<float>(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  constexpr float kCubic = 0.044715F * kLinear;
  const Vector square = hn::Min(hn::Mul(x, x), all(144));  // beyond that, the sigmoid is flat
  const Vector share = sigmoid(hn::Mul(x, hn::MulAdd(square, all(kCubic), all(kLinear))));
  const Vector inner_slope = hn::MulAdd(square, all(3 * kCubic), all(kLinear));
  return {hn::Mul(x, share), hn::MulAdd(hn::Mul(x, sigmoid_slope(share)), inner_slope, share)};
}

HWY_INLINE Sloped silu(Vector x) {
  const Vector share = sigmoid(x);
  return {hn::Mul(x, share), hn::MulAdd(x, sigmoid_slope(share), share)};
}

/// A row's mask. SplitMix64 gives the row two words, and each column's number is mixed with them.
class DropoutRow {
 public:
  DropoutRow(const Dropout& dropout, int64_t row)
      : factor_(static_cast<float>(1 / (1 - dropout.rate))),
        least_(static_cast<int32_t>(dropout.rate * 0x1p32 - 0x1p31)),
        words_(dropout.key + static_cast<uint64_t>(row) * 0x9E3779B97F4A7C15) {
    words_ = (words_ ^ (words_ >> 30U)) * 0xBF58476D1CE4E5B9;
    words_ = (words_ ^ (words_ >> 27U)) * 0x94D049BB133111EB;
    words_ ^= words_ >> 31U;
  }

  /// What the values from that column on are multiplied by.
  HWY_INLINE Vector operator()(int64_t column) const {
    const hn::RebindToUnsigned<Tag> d;
    const hn::RebindToSigned<Tag> ordered;
    auto bits = hn::Add(hn::Iota(d, 0), hn::Set(d, static_cast<uint32_t>(words_ + column)));
    bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<16>(bits)), hn::Set(d, 0x7FEB352D));
    bits = hn::Xor(bits, hn::Set(d, static_cast<uint32_t>(words_ >> 32U)));
    bits = hn::Mul(hn::Xor(bits, hn::ShiftRight<15>(bits)), hn::Set(d, 0x846CA68B));
    const auto dropped = hn::Lt(hn::BitCast(ordered, bits), hn::Set(ordered, least_));
    return hn::IfThenZeroElse(hn::RebindMask(Tag(), dropped), all(factor_));
  }

 private:
  float factor_;
  int32_t least_;
  uint64_t words_;
};

/// Of at least one value.
HWY_INLINE float largest(int64_t count, const float* values) {
  Vector most = all(values[0]);
  for_each_vector(count, [&](int64_t at, int64_t lanes) BENCH_INLINE {
    most = hn::Max(most, first_of(load(values + at, lanes), lanes, most));
  });
  return max_of(most);
}

}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
