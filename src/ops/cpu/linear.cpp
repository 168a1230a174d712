#include "glue.h"

namespace bench::ops {
namespace {

struct LinearRelu : torch::autograd::Function<LinearRelu> {
  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& weight, const Tensor& bias,
                        bool relu) {
    Tensor y = at::empty({x.size(0), weight.size(0)});
    BENCH_TRACED("linear_forward");
    kernels::linear_forward(torch_pool(), {x.size(0), x.size(1), y.size(1), relu}, floats(x), floats(weight),
                            floats(bias), floats(y));
    context->save_for_backward({x, weight, relu ? y : Tensor()});
    return y;
  }
  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const Tensors saved = context->get_saved_variables();
    const kernels::LinearShape shape{saved[0].size(0), saved[0].size(1), saved[1].size(0),
                                     saved[2].defined()};
    const Tensor dx = gradient_for_input(context, saved[0]);
    const Tensor dweight = at::empty_like(saved[1]);
    const Tensor dbias = at::empty({shape.out});
    BENCH_TRACED("linear_backward");
    kernels::linear_backward(torch_pool(), shape, floats(saved[0]), floats(saved[1]), floats(saved[2]),
                             floats(gradients[0].contiguous()), floats(dx), floats(dweight), floats(dbias));
    return {dx, dweight, dbias, {}};
  }
};

template <bool kRelu>
Tensor product(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Tensor y = LinearRelu::apply(x.flatten(0, -2).contiguous(), weight, bias, kRelu);
  return x.dim() == 2 ? y : y.unflatten(0, x.sizes().slice(0, x.dim() - 1));
}

bool product_fits(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return bias.defined() && x.dim() >= 2 && x.size(-1) == weight.size(1);
}

}  // namespace

Implementation cpu_linear() { return on_cpu(linear, {"linear"}, product<false>, product_fits); }
Implementation cpu_linear_relu() { return on_cpu(linear_relu, {"linear-relu"}, product<true>, product_fits); }

}  // namespace bench::ops
