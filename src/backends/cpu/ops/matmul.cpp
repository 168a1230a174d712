#include "backends/cpu/kernels/product.h"
#include "glue.h"

namespace bench::ops {
namespace {

/// In float32, and with its rows or its columns dense.
Tensor as_factor(const Tensor& x) { return x.stride(-1) == 1 || x.stride(-2) == 1 ? widened(x) : dense(x); }

kernels::Matrix matrix_at(const Tensor& x, int64_t index) {
  const float* values = floats(x);
  for (int64_t dimension = x.dim() - 3; dimension >= 0; index /= x.size(dimension--))
    values += index % x.size(dimension) * x.stride(dimension);
  return {values, x.stride(-2), x.stride(-1)};
}

/// Both have the same batch.
struct Matmul : torch::autograd::Function<Matmul> {
  static Tensor product(const Tensor& a, const Tensor& b, const float* bias, kernels::ProductType precision) {
    at::DimVector sizes(a.sizes());
    sizes.back() = b.size(-1);
    Tensor c = at::empty(sizes);
    const int64_t each = c.size(-2) * c.size(-1);
    BENCH_TRACED("matmul");
    const auto multiply = [&](const kernels::Pool& pool, int64_t index) {
      kernels::multiply(pool, {c.size(-2), c.size(-1), a.size(-1), matrix_at(a, index), matrix_at(b, index),
                               floats(c) + index * each, c.size(-1), precision, /*accumulate=*/false, bias});
    };
    const kernels::Pool pool = torch_pool();
    const int64_t shared =
        c.numel() / each / pool.threads * pool.threads;  // the threads share each of the rest
    kernels::for_each(pool, shared, [&](int64_t index) { multiply({}, index); });
    for (int64_t index = shared; index < c.numel() / each; ++index) multiply(pool, index);
    return c;
  }

  static Tensor forward(AutogradContext* context, const Tensor& a, const Tensor& b,
                        const std::optional<Tensor>& bias) {
    context->save_for_backward({a, b, bias.value_or(Tensor())});
    keep_precision(context);
    return product(a, b, floats(bias), product_precision());
  }
  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const Tensors saved = saved_tensors(context);
    const Tensor dy = dense(gradients[0]);
    const kernels::ProductType precision = kept_precision(context);
    return {saved[0].requires_grad() ? product(dy, saved[1].mT(), nullptr, precision) : Tensor(),
            saved[1].requires_grad() ? product(saved[0].mT(), dy, nullptr, precision) : Tensor(),
            bias_gradient(saved[2], dy)};
  }
};

Tensor multiply_matrices(const Tensor& a, const Tensor& b, const Tensor& bias) {
  if (a.dim() == b.dim()) return Matmul::apply(as_factor(a), as_factor(b), if_defined(bias));
  at::DimVector sizes(a.sizes());
  sizes.back() = b.size(1);
  return at::_unsafe_view(Matmul::apply(as_factor(a.flatten(0, -2)), as_factor(b), if_defined(bias)), sizes);
}

bool are_matrices(const Tensor& a, const Tensor& b, const Tensor& bias) {
  return is_factor(a) && is_factor(b) && a.dim() >= 2 && b.dim() >= 2 && a.size(-1) == b.size(-2) &&
         (b.dim() == 2 || a.sizes().slice(0, a.dim() - 2) == b.sizes().slice(0, b.dim() - 2)) &&
         (!bias.defined() || is_weight(bias, {b.size(-1)})) && !is_for_amx(a.numel() * b.size(-1));
}

}  // namespace

Implementation cpu_matmul() { return on_cpu(matmul, {"matmul"}, multiply_matrices, are_matrices); }

}  // namespace bench::ops
