#include "bench/kernels/sequence.h"

#include <cmath>
#include <numeric>

#include "support.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cross_entropy.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "activations-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

float log_sum_exp(int64_t count, const float* values) {
  constexpr size_t kLanes = hn::MaxLanes(hn::ScalableTag<float>());
  HWY_ALIGN float lanes[kLanes];
  std::fill_n(lanes, kLanes, values[0]);
  for_each_vector(count, [&](auto d, int64_t at) HWY_ATTR {
    hn::Store(hn::Max(hn::Load(d, lanes), hn::LoadU(d, values + at)), d, lanes);
  });
  const float most = *std::max_element(lanes, lanes + kLanes);
  std::fill_n(lanes, kLanes, 0.0F);
  for_each_vector(count, [&](auto d, int64_t at) HWY_ATTR {
    const auto term = bounded_exp(d, hn::Sub(hn::LoadU(d, values + at), hn::Set(d, most)));
    hn::Store(hn::Add(hn::Load(d, lanes), term), d, lanes);
  });
  return most + std::log(std::accumulate(lanes, lanes + kLanes, 0.0F));
}

void scaled_softmax(int64_t count, const float* values, float normaliser, float scale, float* result) {
  for_each_vector(count, [&](auto d, int64_t at) HWY_ATTR {
    const auto share = bounded_exp(d, hn::Sub(hn::LoadU(d, values + at), hn::Set(d, normaliser)));
    hn::StoreU(hn::Mul(share, hn::Set(d, scale)), d, result + at);
  });
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(log_sum_exp);
HWY_EXPORT(scaled_softmax);

double cross_entropy_forward(const Pool& pool, int64_t rows, int64_t classes, const float* logits,
                             const int64_t* targets, float* normalisers) {
  for_each(pool, rows, [&](int64_t row) {
    normalisers[row] = HWY_DYNAMIC_DISPATCH(log_sum_exp)(classes, logits + row * classes);
  });
  double loss = 0;
  for (int64_t row = 0; row < rows; ++row) {
    if (targets[row] == kIgnoredTarget) continue;
    loss += targets[row] >= 0 && targets[row] < classes
                ? normalisers[row] - logits[row * classes + targets[row]]
                : NAN;
  }
  return loss;
}

void cross_entropy_backward(const Pool& pool, int64_t rows, int64_t classes, const float* logits,
                            const int64_t* targets, const float* normalisers, float dloss, float* dlogits) {
  for_each(pool, rows, [&](int64_t row) {
    float* gradient = dlogits + row * classes;
    const bool counts = targets[row] >= 0 && targets[row] < classes;
    HWY_DYNAMIC_DISPATCH(scaled_softmax)(classes, logits + row * classes, normalisers[row],
                                         counts ? dloss : 0, gradient);
    if (counts) gradient[targets[row]] -= dloss;
  });
}

}  // namespace bench::kernels
#endif
