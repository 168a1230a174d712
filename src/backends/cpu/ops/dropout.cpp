#include "glue.h"

namespace bench::ops {
namespace {

struct HashedDropout : torch::autograd::Function<HashedDropout> {
  static Tensor masked(const Tensor& x, const kernels::Dropout& mask) {
    constexpr int64_t kRow = 2048;
    Tensor y = at::empty_like(x);
    BENCH_TRACED("dropout");
    kernels::dropout(torch_pool(), mask, x.numel(), kRow, floats(x), floats(y));
    return y;
  }
  static Tensor forward(AutogradContext* context, const Tensor& x, double rate) {
    return masked(x, draw_dropout(context, rate));
  }
  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    saved_tensors(context);
    return {masked(dense(gradients[0]), kept_dropout(context)), {}};
  }
};

}  // namespace

Tensor drop_values(const Tensor& x, const double& rate) { return HashedDropout::apply(dense(x), rate); }

Implementation cpu_dropout() {
  return on_cpu(drop_out, {"hashed-dropout"}, drop_values, [](const Tensor& x, const double& rate) {
    // Pictures keep their layout.
    return is_float32(x) && (x.dim() < 4 || x.is_contiguous()) && is_dropout_rate(rate);
  });
}

}  // namespace bench::ops
