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

/// A layer's tensors for one pass.
struct LayerPass {
  LinearParts parts;
  Tensor slopes, reduced;  // what the forward pass leaves, where it has to
  LinearParts gradients;

  static constexpr size_t kSaved = 6;

  static LayerPass forward(const Tensor& x, torch::TensorList layer, bool keeps_slopes) {
    const LinearParts parts = LinearParts::of(layer);
    return {parts, keeps_slopes ? empty_outputs(x, parts.weight) : Tensor(),
            parts.lora_a.defined() ? empty_outputs(x, parts.lora_a) : Tensor()};
  }
  void save_into(Tensors& saved) const {
    saved.insert(saved.end(), {parts.weight, parts.bias, parts.lora_a, parts.lora_b, slopes, reduced});
  }
  static LayerPass backward(const Tensors& saved, size_t first) {
    const auto room = [&](size_t i) { return gradient_for_input(saved[first + i]); };
    return {{saved[first], saved[first + 1], saved[first + 2], saved[first + 3]},
            saved[first + 4],
            saved[first + 5],
            {room(0), room(1), room(2), room(3)}};
  }
  /// One for each of the layer's list.
  void add_gradients(Tensors& all) const {
    for (const auto part :
         {&LinearParts::weight, &LinearParts::bias, &LinearParts::lora_a, &LinearParts::lora_b}) {
      if ((parts.*part).defined()) all.push_back(gradients.*part);
    }
  }

  kernels::Branch for_kernel() const {
    return {stored(parts.weight),
            floats(parts.bias),
            floats(slopes),
            floats(gradients.weight),
            floats(gradients.bias),
            {reduced.defined() ? reduced.size(-1) : 0, static_cast<float>(kLoraScale), floats(parts.lora_a),
             floats(parts.lora_b), floats(reduced), floats(gradients.lora_a), floats(gradients.lora_b)}};
  }
};

struct Dense : torch::autograd::Function<Dense> {
  static Tensor forward(AutogradContext* context, const Tensor& x, at::TensorList layer, Nonlinearity after,
                        bool trains, bool computes) {
    Tensor y = empty_outputs(x, layer[0]);
    LayerPass pass =
        LayerPass::forward(x, layer, trains && after != Nonlinearity::none && after != Nonlinearity::relu);
    const kernels::Branch own = pass.for_kernel();
    BENCH_TRACED("linear_forward");
    kernels::linear_forward(torch_pool(), layer_of(x, layer[0], product_precision(), after), floats(x),
                            own.weight, own.bias, computes ? floats(y) : nullptr, own.slopes, own.lora);
    if (after == Nonlinearity::relu) pass.slopes = y;
    Tensors saved = {x};
    pass.save_into(saved);
    context->save_for_backward(saved);
    context->saved_data["after"] = static_cast<int64_t>(after);
    keep_precision(context);
    return y;
  }
  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensors saved = saved_tensors(context);
    const auto after = static_cast<Nonlinearity>(context->saved_data["after"].toInt());
    Tensors gradients = {gradient_for_input(saved[0])};
    const LayerPass pass = LayerPass::backward(saved, 1);
    const kernels::Branch own = pass.for_kernel();
    BENCH_TRACED("linear_backward");
    kernels::linear_backward(torch_pool(), layer_of(saved[0], saved[1], kept_precision(context), after),
                             floats(saved[0]), own.weight, own.slopes, floats(dense(arriving[0])),
                             floats(gradients[0]), own.dweight, own.dbias, own.lora);
    pass.add_gradients(gradients);
    gradients.resize(gradients.size() + 3);
    return gradients;
  }
};

Tensor run_layer(const Tensor& x, const LinearParts& layer, Nonlinearity after) {
  const Tensors saved = saved_by(x, layer);
  return Dense::apply(dense(x), at::TensorList(layer.list()), after, will_differentiate(saved),
                      /*computes=*/after != Nonlinearity::none || !output_is_unused(saved));
}

template <Nonlinearity kAfter>
Implementation plain_layer_on_cpu(const decltype(linear)& op, const char* name) {
  return on_cpu(
      op, {name},
      [](const Tensor& x, const Tensor& weight, const Tensor& bias) {
        return run_layer(x, {weight, bias}, kAfter);
      },
      [](const Tensor& x, const Tensor& weight, const Tensor& bias) { return is_layer(x, {weight, bias}); });
}

struct GatedLayer : torch::autograd::Function<GatedLayer> {
  static Tensor forward(AutogradContext* context, const Tensor& x, at::TensorList gate_layer,
                        at::TensorList up_layer) {
    Tensor y = empty_outputs(x, gate_layer[0]);
    const LayerPass gate = LayerPass::forward(x, gate_layer, /*keeps_slopes=*/true);
    const LayerPass up = LayerPass::forward(x, up_layer, /*keeps_slopes=*/true);
    BENCH_TRACED("swiglu_forward");
    kernels::swiglu_forward(torch_pool(), layer_of(x, gate_layer[0], product_precision()), floats(x),
                            gate.for_kernel(), up.for_kernel(), floats(y));
    Tensors saved = {x};
    gate.save_into(saved);
    up.save_into(saved);
    context->save_for_backward(saved);
    keep_precision(context);
    return y;
  }
  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensors saved = saved_tensors(context);
    Tensors gradients = {gradient_for_input(saved[0])};
    const LayerPass gate = LayerPass::backward(saved, 1);
    const LayerPass up = LayerPass::backward(saved, 1 + LayerPass::kSaved);
    BENCH_TRACED("swiglu_backward");
    kernels::swiglu_backward(torch_pool(), layer_of(saved[0], saved[1], kept_precision(context)),
                             floats(saved[0]), gate.for_kernel(), up.for_kernel(), floats(dense(arriving[0])),
                             floats(gradients[0]));
    gate.add_gradients(gradients);
    up.add_gradients(gradients);
    return gradients;
  }
};

}  // namespace

Implementation cpu_linear() { return plain_layer_on_cpu<Nonlinearity::none>(linear, "linear"); }

/// A convolution whose patches lie side by side, as ViT's, is a linear layer. Its filters stay
/// channels-first.
Implementation cpu_patch_embedding() {
  return on_cpu(
      conv2d, {"linear"},
      [](const Tensor& x, const Tensor& weight, const Tensor& bias, const int64_t& stride, const int64_t&) {
        const Tensor patches =
            x.unfold(2, stride, stride).unfold(3, stride, stride).permute({0, 2, 3, 1, 4, 5});
        return run_layer(patches.flatten(3), {weight.flatten(1), bias}, Nonlinearity::none)
            .permute({0, 3, 1, 2});
      },
      [](const Tensor& x, const Tensor& weight, const Tensor& bias, const int64_t& stride,
         const int64_t& padding) {
        return is_factor(x) && x.dim() == 4 &&
               is_weight(weight, {weight.size(0), x.size(1), stride, stride}) && padding == 0 &&
               std::min(x.size(2), x.size(3)) >= stride &&
               (!bias.defined() || is_weight(bias, {weight.size(0)})) &&
               !is_for_amx(x.numel() * weight.size(0));
      });
}

Implementation cpu_linear_relu() {
  return as_nonsmooth(plain_layer_on_cpu<Nonlinearity::relu>(linear_relu, "linear-relu"));
}

Implementation cpu_lora_linear() {
  return on_cpu(
      lora_linear, {"lora-linear"},
      [](const Tensor& x, const LinearParts& layer) { return run_layer(x, layer, Nonlinearity::none); },
      [](const Tensor& x, const LinearParts& layer) { return is_layer(x, layer); });
}

Implementation cpu_linear_gelu() {
  return on_cpu(
      linear_gelu, {"linear-gelu"},
      [](const Tensor& x, const LinearParts& layer, const bool& by_tanh) {
        return run_layer(x, layer, by_tanh ? Nonlinearity::tanh_gelu : Nonlinearity::gelu);
      },
      [](const Tensor& x, const LinearParts& layer, const bool&) { return is_layer(x, layer); });
}

Implementation cpu_linear_swiglu() {
  return on_cpu(
      linear_swiglu, {"linear-swiglu"},
      [](const Tensor& x, const LinearParts& gate, const LinearParts& up) {
        return GatedLayer::apply(dense(x), at::TensorList(gate.list()), at::TensorList(up.list()));
      },
      [](const Tensor& x, const LinearParts& gate, const LinearParts& up) {
        return is_layer(x, gate) && is_layer(x, up) && gate.weight.sizes() == up.weight.sizes();
      });
}

}  // namespace bench::ops
