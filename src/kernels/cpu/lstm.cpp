#include "bench/kernels/sequence.h"

#include "support.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lstm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "activations-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

/// One sample at one step.
void cell_forward(int64_t size, float* gates, const float* old_cell, float* cell, float* hidden) {
  for_each_vector(size, [&](auto d, int64_t at) HWY_ATTR {
    const auto input = sigmoid(d, hn::LoadU(d, gates + at));
    const auto forget = sigmoid(d, hn::LoadU(d, gates + size + at));
    const auto candidate = tangent(d, hn::LoadU(d, gates + 2 * size + at));
    const auto output = sigmoid(d, hn::LoadU(d, gates + 3 * size + at));
    const auto state = hn::MulAdd(forget, hn::LoadU(d, old_cell + at), hn::Mul(input, candidate));
    hn::StoreU(input, d, gates + at);
    hn::StoreU(forget, d, gates + size + at);
    hn::StoreU(candidate, d, gates + 2 * size + at);
    hn::StoreU(output, d, gates + 3 * size + at);
    hn::StoreU(state, d, cell + at);
    hn::StoreU(hn::Mul(output, tangent(d, state)), d, hidden + at);
  });
}

/// `dcell` comes in from the step after and goes out to the step before.
void cell_backward(int64_t size, const float* gates, const float* old_cell, const float* cell,
                   const float* dhidden, float* dcell, float* dgates) {
  for_each_vector(size, [&](auto d, int64_t at) HWY_ATTR {
    const auto input = hn::LoadU(d, gates + at);
    const auto forget = hn::LoadU(d, gates + size + at);
    const auto candidate = hn::LoadU(d, gates + 2 * size + at);
    const auto output = hn::LoadU(d, gates + 3 * size + at);
    const auto squashed = tangent(d, hn::LoadU(d, cell + at));
    const auto dh = hn::LoadU(d, dhidden + at);
    const auto dc = hn::MulAdd(hn::Mul(dh, output), tangent_slope(d, squashed), hn::LoadU(d, dcell + at));
    hn::StoreU(hn::Mul(hn::Mul(dc, candidate), sigmoid_slope(input)), d, dgates + at);
    hn::StoreU(hn::Mul(hn::Mul(dc, hn::LoadU(d, old_cell + at)), sigmoid_slope(forget)), d,
               dgates + size + at);
    hn::StoreU(hn::Mul(hn::Mul(dc, input), tangent_slope(d, candidate)), d, dgates + 2 * size + at);
    hn::StoreU(hn::Mul(hn::Mul(dh, squashed), sigmoid_slope(output)), d, dgates + 3 * size + at);
    hn::StoreU(hn::Mul(dc, forget), d, dcell + at);
  });
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(cell_forward);
HWY_EXPORT(cell_backward);

void lstm_forward(const Pool& pool, const LstmShape& shape, const float* weight, float* gates, float* hidden,
                  float* cells) {
  const int64_t size = shape.hidden;
  const PackedMatrix recurrent(pool, Matrix{weight, size}.transposed(), size, 4 * size);
  for (int64_t first = 0; first < shape.steps * shape.batch; first += shape.batch) {
    recurrent.add_product(pool, shape.batch, {hidden + first * size, size}, gates + first * 4 * size);
    for_each(pool, shape.batch, [&](int64_t sample) {
      const int64_t before = (first + sample) * size;
      const int64_t after = before + shape.batch * size;
      HWY_DYNAMIC_DISPATCH(cell_forward)(size, gates + 4 * before, cells + before, cells + after,
                                         hidden + after);
    });
  }
}

void lstm_backward(const Pool& pool, const LstmShape& shape, const float* weight, const float* gates,
                   const float* hidden, const float* cells, const float* dy, float* dgates, float* dweight) {
  const int64_t size = shape.hidden;
  const int64_t state = shape.batch * size;
  const PackedMatrix recurrent(pool, {weight, size}, 4 * size, size);
  const Buffer dhidden(state);
  const Buffer dcell(state, 0.0F);
  for (int64_t step = shape.steps - 1; step >= 0; --step) {
    std::copy_n(dy + step * state, state, dhidden.get());
    if (step + 1 < shape.steps)
      recurrent.add_product(pool, shape.batch, {dgates + 4 * (step + 1) * state, 4 * size}, dhidden.get());
    for_each(pool, shape.batch, [&](int64_t sample) {
      const int64_t at = step * state + sample * size;
      HWY_DYNAMIC_DISPATCH(cell_backward)(size, gates + 4 * at, cells + at, cells + at + state,
                                          &dhidden[sample * size], &dcell[sample * size], dgates + 4 * at);
    });
  }
  multiply(pool, {4 * size,
                  size,
                  shape.steps * shape.batch,
                  Matrix{dgates, 4 * size}.transposed(),
                  {hidden, size},
                  dweight,
                  size});
}

}  // namespace bench::kernels
#endif
