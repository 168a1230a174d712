// Included once for each SIMD target, after highway.h.
#if defined(BENCH_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BENCH_VECTORS_INL_H
#undef BENCH_VECTORS_INL_H
#else
#define BENCH_VECTORS_INL_H
#endif

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;

inline constexpr int64_t kLanes = hn::MaxLanes(Tag());
inline constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 32 : 16;

HWY_INLINE Vector all(float value) { return hn::Set(Tag(), value); }
HWY_INLINE Vector zeros() { return hn::Zero(Tag()); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(Tag(), from); }
HWY_INLINE void store(Vector values, float* to) { hn::StoreU(values, Tag(), to); }
HWY_INLINE float sum_of(Vector values) { return hn::GetLane(hn::SumOfLanes(Tag(), values)); }
HWY_INLINE float max_of(Vector values) { return hn::GetLane(hn::MaxOfLanes(Tag(), values)); }

/// Where only `count` values are left, which may be none. The other lanes are zero.
HWY_INLINE Vector load(const float* from, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return load(from);
  if (count <= 0) return zeros();
#if HWY_MEM_OPS_MIGHT_FAULT
  HWY_ALIGN float lanes[kLanes] = {};
  std::copy_n(from, count, lanes);
  return load(lanes);
#else
  return hn::MaskedLoad(hn::FirstN(Tag(), count), Tag(), from);
#endif
}

HWY_INLINE void store(Vector values, float* to, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return store(values, to);
#if HWY_MEM_OPS_MIGHT_FAULT
  HWY_ALIGN float lanes[kLanes];
  store(values, lanes);
  std::copy_n(lanes, count, to);
#else
  hn::BlendedStore(values, hn::FirstN(Tag(), count), Tag(), to);
#endif
}

/// To the nearest bf16, and ties to even.
HWY_INLINE Vector rounded_to_bf16(Vector values) {
  const hn::RebindToUnsigned<Tag> whole;
  const auto bits = hn::BitCast(whole, values);
  const auto to_even = hn::Add(hn::Set(whole, 0x7FFF), hn::And(hn::ShiftRight<16>(bits), hn::Set(whole, 1)));
  const auto rounded = hn::And(hn::Add(bits, to_even), hn::Set(whole, 0xFFFF0000));
  return hn::IfThenElse(hn::IsNaN(values), values, hn::BitCast(Tag(), rounded));
}

// Values that are stored in 16 bits.

HWY_INLINE Vector load(const Bf16* from) {
  const auto bits = hn::LoadU(hn::Rebind<uint16_t, Tag>(), reinterpret_cast<const uint16_t*>(from));
  return hn::BitCast(Tag(), hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<Tag>(), bits)));
}
HWY_INLINE Vector load(const Half* from) {
  const auto bits = hn::LoadU(hn::Rebind<uint16_t, Tag>(), reinterpret_cast<const uint16_t*>(from));
  return hn::PromoteTo(Tag(), hn::BitCast(hn::Rebind<hwy::float16_t, Tag>(), bits));
}

template <class Narrow>
  requires(sizeof(Narrow) == 2)
HWY_INLINE Vector load(const Narrow* from, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return load(from);
  Narrow lanes[kLanes] = {};
  for (int64_t i = 0; i < count; ++i) lanes[i] = from[i];
  return load(lanes);
}

HWY_INLINE void store(Vector values, Bf16* to, int64_t count) {
  const hn::Rebind<uint16_t, Tag> narrow;
  const auto upper = hn::ShiftRight<16>(hn::BitCast(hn::RebindToUnsigned<Tag>(), rounded_to_bf16(values)));
  const auto bits = hn::DemoteTo(narrow, hn::BitCast(hn::RebindToSigned<Tag>(), upper));
  if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(bits, narrow, reinterpret_cast<uint16_t*>(to));
  uint16_t lanes[kLanes];
  hn::StoreU(bits, narrow, lanes);
  for (int64_t i = 0; i < count; ++i) to[i].bits = lanes[i];
}

/// `values` in the first `count` lanes, and `others` in the rest.
HWY_INLINE Vector first_of(Vector values, int64_t count, Vector others) {
  return count >= kLanes ? values : hn::IfThenElse(hn::FirstN(Tag(), count), values, others);
}

/// Calls visit(index, lanes) for each vector of [0, count). All but the last are whole, and the compiler
/// knows it.
template <class Visit>
HWY_INLINE void for_each_vector(int64_t count, const Visit& visit) {
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) visit(at, kLanes);
  if (at < count) visit(at, count - at);
}

HWY_INLINE void scale_row(int64_t count, float factor, float* values) {
  for_each_vector(count, [=](int64_t at, int64_t lanes) BENCH_INLINE {
    store(hn::Mul(load(values + at, lanes), all(factor)), values + at, lanes);
  });
}

/// Each round moves the even lanes to the first half of the square, and the odd ones to the second.
HWY_INLINE void transpose_square([[maybe_unused]] Vector (&square)[kLanes]) {
#if HWY_TARGET != HWY_SCALAR
  BENCH_UNROLL
  for (int64_t round = 1; round < kLanes; round *= 2) {
    Vector next[kLanes];
    BENCH_UNROLL
    for (int i = 0; i < kLanes / 2; ++i) {
      next[i] = hn::ConcatEven(Tag(), square[2 * i + 1], square[2 * i]);
      next[kLanes / 2 + i] = hn::ConcatOdd(Tag(), square[2 * i + 1], square[2 * i]);
    }
    BENCH_UNROLL
    for (int i = 0; i < kLanes; ++i) square[i] = next[i];
  }
#endif
}

}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
