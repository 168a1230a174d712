#include "linear.h"

#include "backends/cpu/kernels/transformer.h"

namespace bench::ops {
namespace {

using kernels::Nonlinearity;

Tensor empty_outputs(const Tensor& x, const Tensor& weight) {
  at::DimVector sizes(x.sizes());
  sizes.back() = weight.size(0);
  return at::empty(sizes);
}

struct Dense : torch::autograd::Function<Dense> {
  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& weight,
                        const std::optional<Tensor>& bias, Nonlinearity after, bool trains, bool computes) {
    Tensor y = empty_outputs(x, weight);
    const Tensor slopes =
        trains && after != Nonlinearity::none && after != Nonlinearity::relu ? at::empty_like(y) : Tensor();
    BENCH_TRACED("linear_forward");
    if (computes) {
      kernels::linear_forward(torch_pool(), layer_of(x, weight, product_precision(), after), floats(x),
                              floats(weight), floats(bias), floats(y), floats(slopes));
    }
    context->save_for_backward(
        {x, weight, bias.value_or(Tensor()), after == Nonlinearity::relu ? y : slopes});
    context->saved_data["after"] = static_cast<int64_t>(after);
    keep_precision(context);
    return y;
  }
  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const Tensors saved = saved_tensors(context);
    const auto after = static_cast<Nonlinearity>(context->saved_data["after"].toInt());
    const Tensor dx = gradient_for_input(saved[0]);
    const Tensor dweight = gradient_for_input(saved[1]);
    const Tensor dbias = gradient_for_input(saved[2]);
    BENCH_TRACED("linear_backward");
    kernels::linear_backward(torch_pool(), layer_of(saved[0], saved[1], kept_precision(context), after),
                             floats(saved[0]), floats(saved[1]), floats(saved[3]),
                             floats(dense(gradients[0])), floats(dx), floats(dweight), floats(dbias));
    return {dx, dweight, dbias, {}, {}, {}};
  }
};

Tensor layer(const Tensor& x, const Tensor& weight, const Tensor& bias, Nonlinearity after) {
  return Dense::apply(dense(x), weight, if_defined(bias), after, will_differentiate({x, weight, bias}),
                      /*computes=*/after != Nonlinearity::none || !output_is_unused({x, weight, bias}));
}

struct GatedLayer : torch::autograd::Function<GatedLayer> {
  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& gate, const Tensor& up) {
    Tensor y = empty_outputs(x, gate);
    const Tensor gate_slopes = at::empty_like(y);
    const Tensor up_slopes = at::empty_like(y);
    BENCH_TRACED("swiglu_forward");
    kernels::swiglu_forward(torch_pool(), layer_of(x, gate, product_precision()), floats(x),
                            {floats(gate), floats(up)}, floats(y), {floats(gate_slopes), floats(up_slopes)});
    context->save_for_backward({x, gate, up, gate_slopes, up_slopes});
    keep_precision(context);
    return y;
  }
  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const Tensors saved = saved_tensors(context);
    const Tensor dx = gradient_for_input(saved[0]);
    const Tensor dgate = gradient_for_input(saved[1]);
    const Tensor dup = gradient_for_input(saved[2]);
    BENCH_TRACED("swiglu_backward");
    kernels::swiglu_backward(torch_pool(), layer_of(saved[0], saved[1], kept_precision(context)),
                             floats(saved[0]), {floats(saved[1]), floats(saved[2])},
                             {floats(saved[3]), floats(saved[4])}, floats(dense(gradients[0])), floats(dx),
                             {floats(dgate), floats(dup)});
    return {dx, dgate, dup};
  }
};

}  // namespace

Implementation cpu_linear() {
  return on_cpu(
      linear, {"linear"}, [](const auto&... inputs) { return layer(inputs..., Nonlinearity::none); },
      is_layer);
}

Implementation cpu_linear_relu() {
  return as_nonsmooth(on_cpu(
      linear_relu, {"linear-relu"},
      [](const auto&... inputs) { return layer(inputs..., Nonlinearity::relu); }, is_layer));
}

Implementation cpu_linear_gelu() {
  return on_cpu(
      linear_gelu, {"linear-gelu"},
      [](const Tensor& x, const Tensor& weight, const Tensor& bias, const bool& by_tanh) {
        return layer(x, weight, bias, by_tanh ? Nonlinearity::tanh_gelu : Nonlinearity::gelu);
      },
      [](const Tensor& x, const Tensor& weight, const Tensor& bias, const bool&) {
        return is_layer(x, weight, bias);
      });
}

Implementation cpu_linear_swiglu() {
  return on_cpu(
      linear_swiglu, {"linear-swiglu"},
      [](const Tensor& x, const Tensor& gate, const Tensor& up) {
        return GatedLayer::apply(dense(x), gate, up);
      },
      [](const Tensor& x, const Tensor& gate, const Tensor& up) {
        return is_layer(x, gate, {}) && is_weight(up, gate.sizes());
      });
}

}  // namespace bench::ops
