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
  const auto apply = [&](const auto& function) BENCH_INLINE {
    for_each_in(block, width, [=](int64_t at, int64_t lanes) BENCH_INLINE {
      const Sloped result = function(load(y + at, lanes));
      store(result.value, y + at, lanes);
      if (slopes != nullptr) store(result.slope, slopes + at, lanes);
    });
  };
  if (after == Nonlinearity::relu)
    apply([](Vector x) BENCH_INLINE { return Sloped{relu(x), through_relu(all(1), x)}; });
  if (after == Nonlinearity::gelu) apply([](Vector x) BENCH_INLINE { return gelu(x); });
  if (after == Nonlinearity::tanh_gelu) apply([](Vector x) BENCH_INLINE { return tanh_gelu(x); });
}

/// The gate and up make way for their slopes.
void apply_gate(const Block& block, int64_t width, float* gates, float* ups, float* y) {
  for_each_in(block, width, [=](int64_t at, int64_t lanes) BENCH_INLINE {
    const Sloped opened = silu(load(gates + at, lanes));
    const Vector up = load(ups + at, lanes);
    store(hn::Mul(opened.value, up), y + at, lanes);
    store(hn::Mul(opened.slope, up), gates + at, lanes);
    store(opened.value, ups + at, lanes);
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
HWY_EXPORT(apply_gate);
HWY_EXPORT(pass_back);
HWY_EXPORT(add_to);

namespace {

/// LoRA's two factors, as layers.
std::pair<LinearShape, LinearShape> factors_of(const LinearShape& s, const LowRank& lora) {
  return {{s.batch, s.in, lora.rank, Nonlinearity::none, s.precision},
          {s.batch, lora.rank, s.out, Nonlinearity::none, s.precision}};
}

void multiply_and_scale(const Pool& pool, const Product& product, float scale) {
  multiply(pool, product, [&](const Block& block) {
    for (int64_t row = block.row; row < block.row + block.rows; ++row) {
      for (float& value : std::span(product.c + row * product.c_stride + block.column, block.columns))
        value *= scale;
    }
  });
}

/// LoRA's part comes first, so that the epilogue has the whole sum.
void forward(const Pool& pool, const LinearShape& shape, const float* x, Weight weight, const float* bias,
             const LowRank& lora, float* y, const Epilogue& epilogue = {}) {
  const auto [down, up] = factors_of(shape, lora);
  if (lora.rank > 0) multiply_and_scale(pool, output_product(down, x, lora.a, lora.reduced), lora.scale);
  if (y == nullptr) return;
  Product product = output_product(shape, x, weight, y);
  product.bias = bias;
  if (lora.rank > 0) {
    Product update = output_product(up, lora.reduced, lora.b, y);
    update.bias = bias;
    multiply(pool, update);
    product.accumulate = true;
  }
  multiply(pool, product, epilogue);
}

void lora_backward(const Pool& pool, const LinearShape& shape, const float* x, const Matrix& dy,
                   const LowRank& lora, float* dx, bool adds_to_dx) {
  const auto [down, up] = factors_of(shape, lora);
  const Buffer dreduced(shape.batch * lora.rank);
  multiply_and_scale(pool, input_product(up, dy, lora.b, dreduced.get()), lora.scale);
  if (lora.db != nullptr) multiply(pool, weight_product(up, dy, lora.reduced, lora.db));
  const Matrix passed{dreduced.get(), lora.rank};
  if (lora.da != nullptr) multiply(pool, weight_product(down, passed, x, lora.da));
  if (dx != nullptr) multiply(pool, input_product(down, passed, lora.a, dx, adds_to_dx));
}

void backward(const Pool& pool, const LinearShape& shape, const float* x, Weight weight, const float* kept,
              const float* dy, float* dx, float* dweight, float* dbias, const LowRank& lora,
              bool adds_to_dx) {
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
  if (lora.rank > 0) lora_backward(pool, shape, x, gradient, lora, dx, adds_to_dx);
  if (dx != nullptr) multiply(pool, input_product(shape, gradient, weight, dx, adds_to_dx || lora.rank > 0));
}

}  // namespace

void add_row(int64_t count, const float* row, float* sums) { HWY_DYNAMIC_DISPATCH(add_to)(count, row, sums); }

void linear_forward(const Pool& pool, const LinearShape& shape, const float* x, Weight weight,
                    const float* bias, float* y, float* slopes, const LowRank& lora) {
  if (shape.after == Nonlinearity::none) return forward(pool, shape, x, weight, bias, lora, y);
  forward(pool, shape, x, weight, bias, lora, y, [&](const Block& block) {
    HWY_DYNAMIC_DISPATCH(activate)(shape.after, block, shape.out, y, slopes);
  });
}

void linear_backward(const Pool& pool, const LinearShape& shape, const float* x, Weight weight,
                     const float* kept, const float* dy, float* dx, float* dweight, float* dbias,
                     const LowRank& lora) {
  backward(pool, shape, x, weight, kept, dy, dx, dweight, dbias, lora, /*adds_to_dx=*/false);
}

void swiglu_forward(const Pool& pool, const LinearShape& shape, const float* x, const Branch& gate,
                    const Branch& up, float* y) {
  forward(pool, shape, x, gate.weight, gate.bias, gate.lora, gate.slopes);
  forward(pool, shape, x, up.weight, up.bias, up.lora, up.slopes, [&](const Block& block) {
    HWY_DYNAMIC_DISPATCH(apply_gate)(block, shape.out, gate.slopes, up.slopes, y);
  });
}

void swiglu_backward(const Pool& pool, const LinearShape& shape, const float* x, const Branch& gate,
                     const Branch& up, const float* dy, float* dx) {
  LinearShape sloped = shape;
  sloped.after = Nonlinearity::gelu;  // or any other that keeps its slopes
  for (const Branch* one : {&gate, &up}) {
    backward(pool, sloped, x, one->weight, one->slopes, dy, dx, one->dweight, one->dbias, one->lora,
             /*adds_to_dx=*/one == &up);
  }
}

}  // namespace bench::kernels
#endif
