#include "sequence.h"

#include <cmath>
#include <numeric>

#include "linear.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cross_entropy.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "activations-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

/// The sum of scale exp(value - most). Unless it is null, `terms` gets them, and may be `values`.
float sum_exponentials(int64_t count, const float* values, float most, float scale, float* terms) {
  Vector sum = zeros();
  for_each_vector(count, [&](int64_t at, int64_t lanes) BENCH_INLINE {
    const Vector term = hn::Mul(bounded_exp(hn::Sub(load(values + at, lanes), all(most))), all(scale));
    if (terms != nullptr) store(term, terms + at, lanes);
    sum = hn::Add(sum, first_of(term, lanes, zeros()));
  });
  return sum_of(sum);
}

float log_sum_exp(int64_t count, const float* values) {
  const float most = largest(count, values);
  return most + std::log(sum_exponentials(count, values, most, 1, nullptr));
}

/// That, and the scaled softmax in place, with one exponential for each value.
float softmax_in_place(int64_t count, float* values, float scale) {
  const float most = largest(count, values);
  const float sum = sum_exponentials(count, values, most, 1, values);
  scale_row(count, scale / sum, values);
  return most + std::log(sum);
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(log_sum_exp);
HWY_EXPORT(sum_exponentials);
HWY_EXPORT(softmax_in_place);

namespace {

bool is_class(int64_t target, int64_t classes) { return target >= 0 && target < classes; }

/// A row's loss. With `to_gradient` the logits then become its gradient.
float loss_of_row(int64_t classes, float* logits, int64_t target, bool to_gradient) {
  const bool counts = is_class(target, classes);
  const float chosen = counts ? logits[target] : NAN;
  const float normaliser = to_gradient
                               ? HWY_DYNAMIC_DISPATCH(softmax_in_place)(classes, logits, counts ? 1 : 0)
                               : HWY_DYNAMIC_DISPATCH(log_sum_exp)(classes, logits);
  if (counts && to_gradient) logits[target] -= 1;
  return target == kIgnoredTarget ? 0 : normaliser - chosen;
}

}  // namespace

double cross_entropy_forward(const Pool& pool, int64_t rows, int64_t classes, const float* logits,
                             const int64_t* targets, float* normalisers) {
  for_each(sized_for_pass(pool, rows * classes), rows, [&](int64_t row) {
    normalisers[row] = HWY_DYNAMIC_DISPATCH(log_sum_exp)(classes, logits + row * classes);
  });
  double loss = 0;
  for (int64_t row = 0; row < rows; ++row) {
    if (targets[row] == kIgnoredTarget) continue;
    loss += is_class(targets[row], classes) ? normalisers[row] - logits[row * classes + targets[row]] : NAN;
  }
  return loss;
}

void cross_entropy_backward(const Pool& pool, int64_t rows, int64_t classes, const float* logits,
                            const int64_t* targets, const float* normalisers, float dloss, float* dlogits) {
  for_each(sized_for_pass(pool, rows * classes), rows, [&](int64_t row) {
    float* gradient = dlogits + row * classes;
    const bool counts = is_class(targets[row], classes);
    HWY_DYNAMIC_DISPATCH(sum_exponentials)(classes, logits + row * classes, normalisers[row],
                                           counts ? dloss : 0, gradient);
    if (counts) gradient[targets[row]] -= dloss;
  });
}

double linear_cross_entropy(const Pool& pool, const LinearShape& shape, int64_t chunk, const float* x,
                            Weight weight, const int64_t* targets, float* dx, float* dweight) {
  const bool trains = dx != nullptr || dweight != nullptr;
  const int64_t stride = odd_lines(shape.out);
  const Buffer logits(std::min(chunk, shape.batch) * stride);
  const Buffer losses(shape.batch);
  for (int64_t first = 0; first < shape.batch; first += chunk) {
    LinearShape part = shape;
    part.batch = std::min(chunk, shape.batch - first);
    Product product = output_product(part, x + first * shape.in, weight, logits.get());
    product.c_stride = stride;
    multiply(pool, product);
    for_each(sized_for_pass(pool, part.batch * shape.out), part.batch, [&](int64_t row) {
      losses[first + row] = loss_of_row(shape.out, &logits[row * stride], targets[first + row], trains);
    });
    const Matrix gradient{logits.get(), stride};
    if (dx != nullptr) multiply(pool, input_product(part, gradient, weight, dx + first * shape.in));
    if (dweight != nullptr)
      multiply(pool, weight_product(part, gradient, x + first * shape.in, dweight, first > 0));
  }
  return std::accumulate(losses.get(), losses.get() + shape.batch, 0.0);
}

}  // namespace bench::kernels
#endif
