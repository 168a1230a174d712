#include "support.h"
#include "transformer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "rope.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

void turn_tokens(const RopeShape& s, const Share& share, const Heads& x, const float* cosines,
                 const float* sines, const Heads& y) {
  const int64_t half = s.size / 2;
  for (int64_t index = share.begin; index < share.end; ++index) {
    const int64_t token = index % s.tokens;
    const float* cosine = cosines + token * s.size;
    const float* sine = sines + token * s.size;
    for_each_vector(half, [&](int64_t at, int64_t lanes) BENCH_INLINE {
      // The backward pass takes the transpose of each 2 x 2 turn.
      const Vector down = hn::Neg(load(sine + at, lanes));
      const Vector up = load(sine + half + at, lanes);
      for (int64_t head = 0; head < s.heads; ++head) {
        const float* from = x.at(index / s.tokens, head, token) + at;
        float* to = y.at(index / s.tokens, head, token) + at;
        const Vector first = load(from, lanes);
        const Vector second = load(from + half, lanes);
        store(hn::MulAdd(first, load(cosine + at, lanes), hn::Mul(second, s.backward ? up : down)), to,
              lanes);
        store(hn::MulAdd(second, load(cosine + half + at, lanes), hn::Mul(first, s.backward ? down : up)),
              to + half, lanes);
      }
    });
  }
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(turn_tokens);

void rope(const Pool& pool, const RopeShape& shape, const Heads& x, const float* cosines, const float* sines,
          const Heads& y) {
  const int64_t tokens = shape.batch * shape.tokens;
  share_out(sized_for_pass(pool, tokens * shape.heads * shape.size), tokens, [&](const Share& share) {
    HWY_DYNAMIC_DISPATCH(turn_tokens)(shape, share, x, cosines, sines, y);
  });
}

}  // namespace bench::kernels
#endif
