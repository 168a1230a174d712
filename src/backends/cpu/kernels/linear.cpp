// Linear layers, with their activations in the epilogue.
#include "linear.h"

#include "transformer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "linear.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "activations-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

/// Calls visit(index, lanes) for each vector of a block of a matrix that is `width` wide.
template <class Visit>
HWY_INLINE void for_each_in(const Block& block, int64_t width, const Visit& visit) {
  for (int64_t row = block.row; row < block.row + block.rows; ++row) {
    const int64_t first = row * width + block.column;
    for_each_vector(block.columns, [&](int64_t at, int64_t lanes) BENCH_INLINE { visit(first + at, lanes); });
  }
}

void activate(Nonlinearity after, const Block& block, int64_t width, float* y, float* slopes) {
  const auto keep = [=](const Sloped& result, int64_t at, int64_t lanes) BENCH_INLINE {
    store(result.value, y + at, lanes);
    if (slopes != nullptr) store(result.slope, slopes + at, lanes);
  };
  if (after == Nonlinearity::relu) {
    for_each_in(block, width, [=](int64_t at, int64_t lanes) BENCH_INLINE {
      store(relu(load(y + at, lanes)), y + at, lanes);
    });
  } else if (after == Nonlinearity::gelu) {
    for_each_in(block, width,
                [=](int64_t at, int64_t lanes) BENCH_INLINE { keep(gelu(load(y + at, lanes)), at, lanes); });
  } else if (after == Nonlinearity::tanh_gelu) {
    for_each_in(block, width, [=](int64_t at, int64_t lanes) BENCH_INLINE {
      keep(tanh_gelu(load(y + at, lanes)), at, lanes);
    });
  }
}

/// The gate and up make way for their slopes.
void gate(const Block& block, int64_t width, Gated<float> values, float* y) {
  for_each_in(block, width, [=](int64_t at, int64_t lanes) BENCH_INLINE {
    const Sloped opened = silu(load(values.gate + at, lanes));
    const Vector up = load(values.up + at, lanes);
    store(hn::Mul(opened.value, up), y + at, lanes);
    store(hn::Mul(opened.slope, up), values.gate + at, lanes);
    store(opened.value, values.up + at, lanes);
  });
}

/// A row's gradient before its activation.
void pass_back(Nonlinearity after, int64_t count, const float* kept, const float* dy, float* passed) {
  for_each_vector(count, [=](int64_t at, int64_t lanes) BENCH_INLINE {
    const Vector gradient = load(dy + at, lanes);
    const Vector other = load(kept + at, lanes);
    store(after == Nonlinearity::relu ? through_relu(gradient, other) : hn::Mul(gradient, other), passed + at,
          lanes);
  });
}

void add_to(int64_t count, const float* row, float* sums) {
  for_each_vector(count, [=](int64_t at, int64_t lanes) BENCH_INLINE {
    store(hn::Add(load(sums + at, lanes), load(row + at, lanes)), sums + at, lanes);
  });
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(activate);
HWY_EXPORT(gate);
HWY_EXPORT(pass_back);
HWY_EXPORT(add_to);

namespace {

void backward(const Pool& pool, const LinearShape& shape, const float* x, const float* weight,
              const float* kept, const float* dy, float* dx, float* dweight, float* dbias, bool adds_to_dx) {
  const bool activated = shape.after != Nonlinearity::none;
  const int64_t stride = activated ? odd_lines(shape.out) : shape.out;
  const Buffer passed(activated ? shape.batch * stride : 0);
  const Matrix gradient{activated ? passed.get() : dy, stride};
  if (activated || dbias != nullptr) {
    const Pool used = sized_for_pass(pool, shape.batch * shape.out);
    const PartialSums sums(used.threads, shape.out);
    share_out(used, shape.batch, [&](const Share& share) {
      for (int64_t row = share.begin; row < share.end; ++row) {
        const int64_t at = row * shape.out;
        if (activated)
          HWY_DYNAMIC_DISPATCH(pass_back)(shape.after, shape.out, kept + at, dy + at, &passed[row * stride]);
        if (dbias != nullptr) add_row(shape.out, gradient.from(row, 0).values, sums.of(share.part));
      }
    });
    if (dbias != nullptr) std::copy_n(sums.total(), shape.out, dbias);
  }
  if (dweight != nullptr) multiply(pool, weight_product(shape, gradient, x, dweight));
  if (dx != nullptr) multiply(pool, input_product(shape, gradient, weight, dx, adds_to_dx));
}

}  // namespace

void add_row(int64_t count, const float* row, float* sums) { HWY_DYNAMIC_DISPATCH(add_to)(count, row, sums); }

void linear_forward(const Pool& pool, const LinearShape& shape, const float* x, const float* weight,
                    const float* bias, float* y, float* slopes) {
  Product product = output_product(shape, x, weight, y);
  product.bias = bias;
  if (shape.after == Nonlinearity::none) return multiply(pool, product);
  multiply(pool, product, [&](const Block& block) {
    HWY_DYNAMIC_DISPATCH(activate)(shape.after, block, shape.out, y, slopes);
  });
}

void linear_backward(const Pool& pool, const LinearShape& shape, const float* x, const float* weight,
                     const float* kept, const float* dy, float* dx, float* dweight, float* dbias) {
  backward(pool, shape, x, weight, kept, dy, dx, dweight, dbias, /*adds_to_dx=*/false);
}

void swiglu_forward(const Pool& pool, const LinearShape& shape, const float* x,
                    const Gated<const float>& weights, float* y, const Gated<float>& slopes) {
  multiply(pool, output_product(shape, x, weights.gate, slopes.gate));
  multiply(pool, output_product(shape, x, weights.up, slopes.up),
           [&](const Block& block) { HWY_DYNAMIC_DISPATCH(gate)(block, shape.out, slopes, y); });
}

void swiglu_backward(const Pool& pool, const LinearShape& shape, const float* x,
                     const Gated<const float>& weights, const Gated<const float>& slopes, const float* dy,
                     float* dx, const Gated<float>& dweights) {
  LinearShape sloped = shape;
  sloped.after = Nonlinearity::gelu;  // or any other that keeps its slopes
  backward(pool, sloped, x, weights.gate, slopes.gate, dy, dx, dweights.gate, nullptr, /*adds_to_dx=*/false);
  backward(pool, sloped, x, weights.up, slopes.up, dy, dx, dweights.up, nullptr, /*adds_to_dx=*/true);
}

}  // namespace bench::kernels
#endif
