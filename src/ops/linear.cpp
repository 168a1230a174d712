// The references and examples of linear layers.
#include <torch/autograd.h>

#include "bench/base/ranges.h"
#include "bench/ops/ops.h"
#include "examples.h"
#include "fp8.h"

namespace bench::ops {
namespace {

/// For a frozen weight of another type than x. Autograd would keep its cast until the backward pass, which
/// makes a second copy of the whole model. This casts it again.
struct FrozenProduct : torch::autograd::Function<FrozenProduct> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x, const Tensor& weight,
                        const std::optional<Tensor>& bias) {
    context->save_for_backward({weight});
    return torch::linear(x, weight.to(x.dtype()), bias);
  }
  static Tensors backward(torch::autograd::AutogradContext* context, const Tensors& arriving) {
    return {arriving[0].matmul(context->get_saved_variables()[0].to(arriving[0].dtype())), {}, {}};
  }
};

Tensor plain_linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const std::optional<torch::ScalarType> autocast = autocast_type(x.device().type());
  const torch::ScalarType type = autocast.value_or(x.scalar_type());
  if (weight.scalar_type() == type) return torch::linear(x, weight, bias);
  if (weight.requires_grad() || (bias.defined() && bias.requires_grad()) || !torch::GradMode::is_enabled())
    return torch::linear(x, autocast ? weight : weight.to(type), bias);
  return FrozenProduct::apply(x.to(type), weight, bias.defined() ? std::optional(bias) : std::nullopt);
}

/// LoRA is added as peft does it, and the bias in fp8 as torchao does.
Tensors plain_layers(const Tensor& x, const Layers& layers) {
  Tensors outputs;
  if (layers[0].fp8) {
    const Tensors weights = mapped(layers, &LinearParts::weight);
    const Tensor all = linear_in_fp8(x, weights.size() > 1 ? torch::cat(weights) : weights[0]);
    outputs = weights.size() > 1
                  ? all.split_with_sizes(mapped(weights, [](const Tensor& one) { return one.size(0); }), -1)
                  : Tensors{all};
  }
  for (size_t i = 0; i < layers.size(); ++i) {
    const auto& [weight, bias, lora_a, lora_b, fp8] = layers[i];
    Tensor& y = fp8 ? outputs.at(i) : outputs.emplace_back(plain_linear(x, weight, bias));
    if (fp8 && bias.defined()) y = y + bias.to(y.dtype());
    if (lora_a.defined()) y = y + torch::linear(torch::linear(x, lora_a), lora_b) * kLoraScale;
  }
  return outputs;
}

Tensor plain_layer(const Tensor& x, const LinearParts& layer) { return plain_layers(x, {layer})[0]; }

Tensors plain_heads(const Tensor& x, const Layers& layers, const int64_t& size, const Tensors& norms,
                    const double& epsilon, const Tensors& turns) {
  Tensors parts = plain_layers(x, layers);
  if (parts.size() == 1) parts = parts[0].chunk(3, 2);
  for (size_t i = 0; i < parts.size(); ++i) {
    Tensor heads = parts[i].unflatten(2, {-1, size});
    if (i < norms.size()) heads = rms_norm.reference(heads.to(norms[i].dtype()), norms[i], epsilon);
    heads = heads.transpose(1, 2);
    parts[i] = (i < turns.size() ? rope.reference(heads, turns[0], turns[1]) : heads).to(parts[i].dtype());
  }
  return parts;
}

Examples<Tensor, Tensor, Tensor> products() {
  return {{drawn({5, 19}), drawn({7, 19}), drawn({7})},
          {drawn({3, 2, 8}), drawn({33, 8}), drawn({33})},
          {drawn({7, 70}), drawn({9, 70}), {}}};
}

LinearParts drawn_lora(int64_t in, int64_t out, int64_t rank, bool biased) {
  return {drawn_frozen({out, in}), biased ? drawn({out}).detach() : Tensor(), drawn({rank, in}),
          drawn({out, rank})};
}

Examples<Tensor, Layers, int64_t, Tensors, double, Tensors> heads() {
  const Tensor angles = 6 * torch::rand({5, 8}).repeat({1, 2});
  const Tensors turns = {angles.cos(), angles.sin()};
  const auto three = [](auto layer) { return Layers{layer(32), layer(16), layer(16)}; };
  return {{drawn({2, 5, 24}), {{drawn({48, 24}), drawn({48})}}, 8, {}, 0, {}},
          {drawn({2, 5, 24}),
           three([](int64_t out) { return LinearParts{drawn({out, 24}), drawn({out})}; }),
           16,
           {},
           0,
           turns},
          {drawn({2, 5, 24}),
           three([](int64_t out) { return LinearParts{drawn({out, 24})}; }),
           16,
           {drawn({16}), drawn({16})},
           1e-2,
           turns},
          {drawn({2, 5, 24}),
           three([](int64_t out) { return drawn_lora(24, out, 4, /*biased=*/false); }),
           16,
           {},
           0,
           turns}};
}

}  // namespace

Tensors LinearParts::list() const {
  Tensors all = {weight, bias, lora_a, lora_b};
  std::erase_if(all, [](const Tensor& one) { return !one.defined(); });
  return all;
}

LinearParts LinearParts::of(torch::TensorList list) {
  const size_t count = list.size();
  return {list[0], count % 2 == 0 ? list[1] : Tensor(), count > 2 ? list[count - 2] : Tensor(),
          count > 2 ? list[count - 1] : Tensor()};
}

const decltype(linear) linear = {plain_linear, products};
const decltype(linear_relu) linear_relu = {
    [](const auto&... inputs) { return plain_linear(inputs...).relu_(); }, products};
const decltype(matmul) matmul = {[](const Tensor& a, const Tensor& b, const Tensor& bias) {
                                   return bias.defined() ? torch::matmul(a, b) + bias : torch::matmul(a, b);
                                 },
                                 [] {
                                   const auto transposed = [](torch::IntArrayRef shape) {
                                     return torch::randn(shape).mT().requires_grad_();
                                   };
                                   return Examples<Tensor, Tensor, Tensor>{
                                       {drawn({5, 19}), drawn({19, 7}), drawn({7})},
                                       {drawn({2, 5, 9}), transposed({33, 9}), {}},
                                       {transposed({2, 3, 6, 5}), transposed({2, 3, 7, 6}), {}},
                                       {drawn({2, 3, 4, 5}), drawn({2, 3, 5, 1}), {}}};
                                 }};
const decltype(lora_linear) lora_linear = {
    plain_layer, [] {
      return Examples<Tensor, LinearParts>{{drawn({2, 5, 16}), drawn_lora(16, 24, 4, /*biased=*/true)},
                                           {drawn({3, 7}).detach(), drawn_lora(7, 13, 1, /*biased=*/false)}};
    }};
const decltype(fp8_linear) fp8_linear = {
    plain_layer, [] {
      LinearParts adapted = drawn_lora(32, 16, 8, /*biased=*/false);
      adapted.fp8 = true;
      return Examples<Tensor, LinearParts>{
          {drawn({2, 21, 32}), {.weight = drawn({48, 32}), .bias = drawn({48}), .fp8 = true}},
          {drawn({48, 32}), adapted}};
    }};
const decltype(output_layer) output_layer = {
    [](const Tensor& x, const Tensor& weight) { return plain_linear(x, weight, {}); },
    [] { return Examples<Tensor, Tensor>{{drawn({2, 5, 128}), drawn({37, 128})}}; }};
const decltype(linear_heads) linear_heads = {plain_heads, heads};
const decltype(linear_gelu) linear_gelu = {
    [](const Tensor& x, const LinearParts& layer, const bool& by_tanh) {
      return gelu.reference(plain_layer(x, layer), by_tanh);
    },
    [] {
      return Examples<Tensor, LinearParts, bool>{
          {drawn({2, 5, 16}), {drawn({24, 16}), drawn({24})}, true},
          {drawn({3, 7}), {drawn({13, 7}), drawn({13})}, false},
          {drawn({5, 16}), drawn_lora(16, 24, 3, /*biased=*/true), true}};
    }};
const decltype(linear_swiglu) linear_swiglu = {
    [](const Tensor& x, const LinearParts& gate, const LinearParts& up) {
      const Tensors both = plain_layers(x, {gate, up});
      return swiglu.reference(both[0], both[1]);
    },
    [] {
      return Examples<Tensor, LinearParts, LinearParts>{
          {drawn({2, 5, 16}), {drawn({23, 16})}, {drawn({23, 16})}},
          {drawn({3, 7}), {drawn({9, 7}), drawn({9})}, {drawn({9, 7}), drawn({9})}},
          {drawn({5, 16}), drawn_lora(16, 23, 4, /*biased=*/false), drawn_lora(16, 23, 4, /*biased=*/false)}};
    }};

}  // namespace bench::ops
