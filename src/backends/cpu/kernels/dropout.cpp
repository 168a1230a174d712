#include "support.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dropout.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "activations-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

void drop_in_row(const Dropout& dropout, int64_t row, int64_t count, const float* x, float* y) {
  const DropoutRow mask(dropout, row);
  for_each_vector(count, [&](int64_t at, int64_t lanes)
                             BENCH_INLINE { store(hn::Mul(load(x + at, lanes), mask(at)), y + at, lanes); });
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(drop_in_row);

void dropout(const Pool& pool, const Dropout& dropout, int64_t count, int64_t width, const float* x,
             float* y) {
  for_each(sized_for_pass(pool, count), ceil_div(count, width), [&](int64_t row) {
    const int64_t first = row * width;
    HWY_DYNAMIC_DISPATCH(drop_in_row)(dropout, row, std::min(width, count - first), x + first, y + first);
  });
}

}  // namespace bench::kernels
#endif
