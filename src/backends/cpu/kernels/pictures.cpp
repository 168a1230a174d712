// Copies of a batch of pictures. A thread writes the samples that its other kernels read.
#include "product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pictures.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

/// The samples lie anywhere in a large array, so the processor cannot foresee the next.
void gather_share(const Share& share, int64_t values, const uint8_t* pixels, const int64_t* samples,
                  float* batch) {
  constexpr int64_t kAhead = 4;
  constexpr int64_t kMostPrefetched = 1024;
  for (int64_t index = share.begin; index < share.end; ++index) {
    const uint8_t* ahead = pixels + samples[std::min(index + kAhead, share.end - 1)] * values;
    for (int64_t at = 0; at < std::min(values, kMostPrefetched); at += 4 * kLineFloats)
      __builtin_prefetch(ahead + at);
    const uint8_t* HWY_RESTRICT from = pixels + samples[index] * values;
    float* HWY_RESTRICT to = batch + index * values;
    for (int64_t i = 0; i < values; ++i) to[i] = static_cast<float>(from[i]) / 255.0F;
  }
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(gather_share);

void gather_and_scale(const Pool& pool, int64_t count, int64_t values, const uint8_t* pixels,
                      const int64_t* samples, float* batch) {
  share_out(sized_for_pass(pool, count * values), count, [&](const Share& share) {
    HWY_DYNAMIC_DISPATCH(gather_share)(share, values, pixels, samples, batch);
  });
}

void transpose_each(const Pool& pool, int64_t count, int64_t rows, int64_t columns, const float* from,
                    float* to) {
  const int64_t values = rows * columns;
  for_each(sized_for_pass(pool, count * values), count, [&](int64_t index) {
    transpose({from + index * values, columns}, rows, columns, to + index * values, rows);
  });
}

}  // namespace bench::kernels
#endif
