#include "sequence.h"

#include "linear.h"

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
  for_each_vector(size, [&](int64_t at, int64_t lanes) BENCH_INLINE {
    const Vector input = sigmoid(load(gates + at, lanes));
    const Vector forget = sigmoid(load(gates + size + at, lanes));
    const Vector candidate = tangent(load(gates + 2 * size + at, lanes));
    const Vector output = sigmoid(load(gates + 3 * size + at, lanes));
    const Vector state = hn::MulAdd(forget, load(old_cell + at, lanes), hn::Mul(input, candidate));
    store(input, gates + at, lanes);
    store(forget, gates + size + at, lanes);
    store(candidate, gates + 2 * size + at, lanes);
    store(output, gates + 3 * size + at, lanes);
    store(state, cell + at, lanes);
    store(hn::Mul(output, tangent(state)), hidden + at, lanes);
  });
}

/// `dcell` comes in from the step after and goes out to the step before.
void cell_backward(int64_t size, const float* gates, const float* old_cell, const float* cell,
                   const float* dhidden, float* dcell, float* dgates) {
  for_each_vector(size, [&](int64_t at, int64_t lanes) BENCH_INLINE {
    const Vector input = load(gates + at, lanes);
    const Vector forget = load(gates + size + at, lanes);
    const Vector candidate = load(gates + 2 * size + at, lanes);
    const Vector output = load(gates + 3 * size + at, lanes);
    const Vector squashed = tangent(load(cell + at, lanes));
    const Vector dh = load(dhidden + at, lanes);
    const Vector dc = hn::MulAdd(hn::Mul(dh, output), tangent_slope(squashed), load(dcell + at, lanes));
    store(hn::Mul(hn::Mul(dc, candidate), sigmoid_slope(input)), dgates + at, lanes);
    store(hn::Mul(hn::Mul(dc, load(old_cell + at, lanes)), sigmoid_slope(forget)), dgates + size + at, lanes);
    store(hn::Mul(hn::Mul(dc, input), tangent_slope(candidate)), dgates + 2 * size + at, lanes);
    store(hn::Mul(hn::Mul(dh, squashed), sigmoid_slope(output)), dgates + 3 * size + at, lanes);
    store(hn::Mul(dc, forget), dcell + at, lanes);
  });
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(cell_forward);
HWY_EXPORT(cell_backward);

namespace {

/// Where the weights fit a core's cache and there are samples enough, each thread takes its own through all
/// the steps and waits for no other. Otherwise a thread always has the same columns of the weights, so that
/// those stay in its cache.
class Recurrence {
 public:
  Recurrence(const Pool& pool, const LstmShape& shape, const Matrix& weight, int64_t depth, int64_t columns)
      : pool_(pool),
        batch_(shape.batch),
        depth_(depth),
        columns_(columns),
        packed_(depth, columns, shape.precision) {
    share_columns(sized_for_pass(pool, depth * columns),
                  [&](int64_t first, int64_t count) { packed_.pack(weight, first, count); });
  }

  /// Calls task(threads, samples).
  template <class Task>
  void for_each_group(const Task& task) const {
    constexpr int64_t kMostCached = 200'000;
    constexpr int64_t kLeastShared = 40'000;  // below which waiting for a thread costs more than its share
    const int64_t weights = depth_ * columns_;
    if (weights >= kLeastShared && (weights > kMostCached || batch_ < 4 * pool_.threads))
      return task(pool_, Share{0, 0, batch_});
    share_out(pool_, batch_, [&](const Share& samples) { task(Pool(), samples); });
  }

  void add_product(const Pool& threads, const Share& samples, const float* a, float* c) const {
    share_columns(threads, [&](int64_t first, int64_t count) {
      const Matrix rows{a + samples.begin * depth_, depth_};
      float* sums = c + samples.begin * columns_ + first;
      Product product{samples.end - samples.begin, count, depth_, rows, {}, sums, columns_};
      product.accumulate = true;
      packed_.multiply(product, first);
    });
  }

 private:
  template <class Task>
  void share_columns(const Pool& threads, const Task& task) const {
    const int64_t panel = panel_columns();
    share_out(threads, ceil_div(columns_, panel), [&](const Share& share) {
      task(share.begin * panel, std::min(columns_, share.end * panel) - share.begin * panel);
    });
  }

  const Pool& pool_;
  int64_t batch_, depth_, columns_;
  PackedMatrix packed_;
};

}  // namespace

void lstm_forward(const Pool& pool, const LstmShape& shape, const float* weight, float* gates, float* hidden,
                  float* cells) {
  const int64_t size = shape.hidden;
  const Recurrence recurrent(pool, shape, Matrix{weight, size}.transposed(), size, 4 * size);
  recurrent.for_each_group([&](const Pool& threads, const Share& samples) {
    for (int64_t first = 0; first < shape.steps * shape.batch; first += shape.batch) {
      recurrent.add_product(threads, samples, hidden + first * size, gates + first * 4 * size);
      for_each(threads, samples.end - samples.begin, [&](int64_t index) {
        const int64_t before = (first + samples.begin + index) * size;
        const int64_t after = before + shape.batch * size;
        HWY_DYNAMIC_DISPATCH(cell_forward)(size, gates + 4 * before, cells + before, cells + after,
                                           hidden + after);
      });
    }
  });
}

void lstm_backward(const Pool& pool, const LstmShape& shape, const float* weight, const float* gates,
                   const float* hidden, const float* cells, const float* dy, float* dgates, float* dweight) {
  const int64_t size = shape.hidden;
  const int64_t state = shape.batch * size;
  const Recurrence recurrent(pool, shape, {weight, size}, 4 * size, size);
  const Buffer dhidden(state);
  const Buffer dcell(state, 0.0F);
  recurrent.for_each_group([&](const Pool& threads, const Share& samples) {
    const int64_t first = samples.begin * size;
    for (int64_t step = shape.steps - 1; step >= 0; --step) {
      std::copy_n(dy + step * state + first, samples.end * size - first, &dhidden[first]);
      if (step + 1 < shape.steps)
        recurrent.add_product(threads, samples, dgates + 4 * (step + 1) * state, dhidden.get());
      for_each(threads, samples.end - samples.begin, [&](int64_t index) {
        const int64_t own = first + index * size;
        const int64_t at = step * state + own;
        HWY_DYNAMIC_DISPATCH(cell_backward)(size, gates + 4 * at, cells + at, cells + at + state,
                                            &dhidden[own], &dcell[own], dgates + 4 * at);
      });
    }
  });
  const LinearShape layer{shape.steps * shape.batch, size, 4 * size, Nonlinearity::none, shape.precision};
  multiply(pool, weight_product(layer, {dgates, 4 * size}, hidden, dweight));
}

}  // namespace bench::kernels
#endif
