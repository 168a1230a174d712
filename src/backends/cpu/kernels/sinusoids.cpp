#include "encodings.h"
#include "support.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sinusoids.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// After those.
#include <hwy/contrib/math/math-inl.h>

#include "vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

void encode_points(const Sinusoids& shape, const float* points, float* y) {
  const int64_t width = shape.coordinates * std::ssize(shape.frequencies);
  float* to = y;
  for (int64_t row = 0; row < shape.batch; ++row, to = std::fill_n(to + width, 2, 1.0F)) {
    for (const float coordinate : std::span(points + row * shape.coordinates, shape.coordinates)) {
      for (const float frequency : shape.frequencies) *to++ = coordinate * frequency;
    }
  }
  for (float* angles = y; angles < to; angles += shape.features()) {
    for_each_vector(width, [=](int64_t at, int64_t lanes) BENCH_INLINE {
      const Vector angle = load(angles + at, lanes);
      store(hn::Sin(Tag(), angle), angles + at, lanes);
      store(hn::Cos(Tag(), angle), angles + width + at, lanes);
    });
  }
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(encode_points);

void sinusoids(const Pool& pool, const Sinusoids& shape, const float* points, float* y) {
  constexpr int64_t kRows = 128;
  for_each(sized_for(pool, shape.batch, 2 * kRows), ceil_div(shape.batch, kRows), [&](int64_t block) {
    const int64_t first = block * kRows;
    const Sinusoids part{std::min(kRows, shape.batch - first), shape.coordinates, shape.frequencies};
    HWY_DYNAMIC_DISPATCH(encode_points)(part, points + first * shape.coordinates,
                                        y + first * shape.features());
  });
}

}  // namespace bench::kernels
#endif
