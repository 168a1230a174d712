// The products are cuBLAS's and cuDNN's. They read the weights' kept casts, and a linear layer's gradient is
// made in float32 at once, so autocast's casts are gone.
#include "products.h"

#include "fp8_casts.h"
#include "ops/update.h"

namespace bench::ops {
namespace {

/// A matrix's rows, in the leading dimensions of x.
Tensor shaped_like(const Tensor& x, const Tensor& rows) {
  std::vector<int64_t> shape = x.sizes().vec();
  shape.back() = rows.size(1);
  return at::_unsafe_view(rows, shape);  // no view to autograd, so it may be changed in place
}

/// The three products of the layers' joined weights. A frozen weight is cast again for the backward pass, so
/// that no second copy of it is kept.
struct WeightProducts {
  Tensors weights;
  bool fp8, aligns;
  Tensor saved_x, saved_weight;  // transposed, in fp8
  Tensor x_scale, weight_scale;

  bool trains() const { return weights[0].requires_grad(); }
  Tensor cast(torch::ScalarType type) const {
    return aligns ? aligned_weights(weights, type) : cast_weights(weights, type);
  }

  /// If it aligns, it may have further columns. Unless it `computes`, it only leaves what is to be saved.
  Tensor forward(const Tensor& x, const Tensors& biases, bool computes, bool differentiates) {
    const torch::ScalarType type = x.scalar_type();
    saved_x = x;
    saved_weight = weights[0];
    if (!computes && !trains()) return {};
    if (fp8) {
      const bool keeps = differentiates && trains();
      const Fp8Layouts input = cast_to_fp8(x.contiguous(), kFp8Values, computes, keeps);
      const Fp8Layouts weight = cast_to_fp8(joined(weights), kFp8Values, computes, keeps);
      if (keeps) {
        std::tie(saved_x, x_scale) = std::pair(input.transposed.values, input.transposed.inverse_scale);
        std::tie(saved_weight, weight_scale) =
            std::pair(weight.transposed.values, weight.transposed.inverse_scale);
      }
      if (!computes) return {};
      return fp8_product(input.plain, weight.plain, type,
                         biases.empty() ? Tensor() : cast_weights(biases, type));
    }
    const Tensor weight = cast(type);
    saved_x = padded(x, {x.size(0), weight.size(1)}, type);
    if (trains()) saved_weight = weight;
    if (!computes) return {};
    if (biases.empty()) return saved_x.mm(weight.t());
    const Tensor bias = cast_weights(biases, type);
    return at::addmm(bias.size(0) < weight.size(0) ? padded_weights(biases, type) : bias, saved_x,
                     weight.t());
  }

  /// The gradients of x and of the weights.
  Tensors backward(const Tensor& dy, bool wants_dx, bool wants_weights) const {
    Tensors gradients(1);
    if (fp8) {
      const Fp8Layouts casts = cast_to_fp8(dy, kFp8Gradients, wants_dx, wants_weights);
      if (wants_dx) {
        const Fp8 weight =
            trains()
                ? Fp8{saved_weight, weight_scale}
                : cast_to_fp8(joined(weights), kFp8Values, /*plain=*/false, /*transposed=*/true).transposed;
        gradients[0] = fp8_product(casts.plain, weight, dy.scalar_type());
      }
      append(gradients, hand_over(weights, wants_weights ? fp8_product(casts.transposed, {saved_x, x_scale},
                                                                       weights[0].scalar_type())
                                                         : Tensor()));
      return gradients;
    }
    const Tensor weight = trains() ? saved_weight : wants_dx ? cast(dy.scalar_type()) : Tensor();
    const Tensor wide = weight.defined() ? padded(dy, {dy.size(0), weight.size(0)}, dy.scalar_type()) : dy;
    if (wants_dx) gradients[0] = wide.mm(weight).narrow(1, 0, weights[0].size(1)).contiguous();
    append(gradients, wants_weights ? weight_gradients(weights, wide, saved_x) : Tensors(weights.size()));
    return gradients;
  }
};

/// Calls use(number, columns of the outputs, columns of x A') for each layer with LoRA. The two narrow a
/// matrix.
template <class Use>
void for_adapters(torch::TensorList lora_bs, Use use) {
  int64_t first = 0;
  for (int64_t i = 0; i < std::ssize(lora_bs); first += lora_bs[i++].size(0)) {
    const int64_t rank = lora_bs[i].size(1);
    use(
        i, [&](const Tensor& all) { return all.narrow(1, first, lora_bs[i].size(0)); },
        [&](const Tensor& all) { return all.narrow(1, i * rank, rank); });
  }
}

struct Product : torch::autograd::Function<Product> {
  struct Plan {
    ProductOptions options;
    int64_t columns;
    bool fp8, aligns, computes, differentiates;
  };

  static Tensor forward(AutogradContext* context, const Tensor& x, at::TensorList weights,
                        at::TensorList biases, at::TensorList lora_as, at::TensorList lora_bs,
                        const Plan& plan) {
    const After after = plan.options.after;
    WeightProducts products{weights.vec(), plan.fp8, plan.aligns};
    const Tensor a = lora_as.empty() ? Tensor() : cast_weights(lora_as, x.scalar_type());
    const Tensor b = lora_bs.empty() ? Tensor() : cast_weights(lora_bs, x.scalar_type());
    const Tensor reduced = a.defined() ? x.mm(a.t()) : Tensor();
    Tensor y = products.forward(x, after < After::exact_gelu ? biases.vec() : Tensors(), plan.computes,
                                plan.differentiates);
    y = plan.computes ? y.narrow(1, 0, plan.columns).data() : x.new_empty({x.size(0), plan.columns});
    if (!plan.options.leaves_gaps) y = y.contiguous();
    for_adapters(plan.computes ? lora_bs : at::TensorList(), [&](int64_t /*i*/, auto outputs, auto ranks) {
      outputs(y).addmm_(ranks(reduced), outputs(b.t()), 1, kLoraScale);
    });
    Tensor kept;
    if (after == After::relu) kept = y.relu_();
    if (after >= After::exact_gelu) {
      kept = std::exchange(y, at::empty_like(y));
      const ColumnGrid columns(y, y.size(1), /*resident=*/3, /*warps=*/plan.fp8);
      Launch launch(x, "bias_gelu_forward", x.scalar_type());
      columns.run(launch, gpu::BiasGelu{columns.shape, after == After::tanh_gelu, launch(kept),
                                        launch(biases[0]), launch(y), launch(amax_for(y, plan.fp8))});
    }
    context->saved_data = {{"after", static_cast<int64_t>(after)},
                           {"sums", plan.options.sums_biases},
                           {"fp8", plan.fp8},
                           {"aligns", plan.aligns},
                           {"weights", weights},
                           {"biases", biases},
                           {"as", lora_as},
                           {"bs", lora_bs},
                           {"x_scale", products.x_scale},
                           {"weight_scale", products.weight_scale}};
    context->save_for_backward(
        {products.saved_x, products.saved_weight, first_of(biases.vec()), kept, a, b, reduced});
    return y;
  }

  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensors saved = saved_tensors(context);
    auto& data = context->saved_data;
    const WeightProducts products{data["weights"].toTensorVector(),
                                  data["fp8"].toBool(),
                                  data["aligns"].toBool(),
                                  saved[0],
                                  saved[1],
                                  data["x_scale"].toTensor(),
                                  data["weight_scale"].toTensor()};
    const Tensors biases = data["biases"].toTensorVector();
    const auto after = static_cast<After>(data["after"].toInt());
    const Tensor& kept = saved[3];
    Tensor dy = arriving[0].contiguous();
    Tensors dbiases(biases.size());
    if (after >= After::exact_gelu) {
      const Tensor dgelu = std::exchange(dy, at::empty_like(kept));
      const ColumnGrid columns(dy, dy.size(1), /*resident=*/3, /*warps=*/products.fp8);
      const VectorGradients sums(dy, columns.grid[1], dy.size(1), {biases});
      Launch launch(dy, "bias_gelu_backward", dy.scalar_type());
      columns.run(launch, gpu::BiasGelu{columns.shape, after == After::tanh_gelu, launch(kept),
                                        launch(saved[2]), launch(dy), launch(amax_for(dy, products.fp8)),
                                        launch(dgelu), sums.arguments(launch)});
      dbiases = sums.finish(0);
    } else {
      if (after == After::relu) dy = at::threshold_backward(dy, kept, 0);
      if (data["sums"].toBool()) dbiases = column_sums(biases, dy);
    }
    Tensors gradients = products.backward(dy, context->needs_input_grad(0), context->needs_input_grad(1));
    append(gradients, dbiases);
    if (saved[4].defined())
      add_lora_gradients(data["as"].toTensorVector(), data["bs"].toTensorVector(), saved, dy, gradients);
    gradients.emplace_back();
    return gradients;
  }

  static void add_lora_gradients(const Tensors& lora_as, const Tensors& lora_bs, const Tensors& saved,
                                 const Tensor& dy, Tensors& gradients) {
    const Tensor& b = saved[5];
    const Tensor& reduced = saved[6];
    const Tensor dreduced = at::empty_like(reduced);
    for_adapters(lora_bs, [&](int64_t /*i*/, auto outputs, auto ranks) {
      ranks(dreduced).addmm_(outputs(dy), outputs(b.t()).t(), 0, kLoraScale);
    });
    if (gradients[0].defined()) gradients[0].addmm_(dreduced, saved[4]);
    append(gradients, weight_gradients(lora_as, dreduced, saved[0]));
    const Tensor scaled = reduced * kLoraScale;
    for_adapters(lora_bs, [&](int64_t i, auto outputs, auto ranks) {
      append(gradients, weight_gradients(lora_bs[i], outputs(dy), ranks(scaled)));
    });
  }
};

template <After kAfter>
Implementation plain_layer_on_gpu(const decltype(linear)& op, const char* name) {
  return under_autocast(on_gpu(
      op, name,
      [](const Tensor& x, const Tensor& weight, const Tensor& bias) {
        return product(x, {{weight, bias}}, {kAfter});
      },
      [](const Tensor& x, const Tensor& weight, const Tensor& bias) {
        return is_product(x, {{weight, bias}});
      }));
}

Implementation adapted_layer_on_gpu(const decltype(lora_linear)& op, const char* name) {
  return as_layer(on_gpu(
      op, name, [](const Tensor& x, const LinearParts& layer) { return product(x, {layer}); },
      [](const Tensor& x, const LinearParts& layer) { return is_product(x, {layer}); }));
}

/// cuDNN's gradient stays in 16 bits for the update to read, unless another is added to it.
struct KeptCast : torch::autograd::Function<KeptCast> {
  static Tensor forward(AutogradContext* context, const Tensor& weight, torch::ScalarType type) {
    context->saved_data["weight"] = weight;
    return cast_weights(weight, type).data();
  }
  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensor weight = context->saved_data["weight"].toTensor();
    if (torch::GradMode::is_enabled() || !writes_gradients(weight) || !kept_cast(weight).defined() ||
        !lie_alike(arriving[0], weight))
      return {arriving[0], {}};
    Tensor& held = weight.mutable_grad();
    held = held.defined() ? held.to(weight.dtype()).add_(arriving[0]) : arriving[0];
    return Tensors(2);
  }
};

}  // namespace

Tensors parts_named(const Layers& layers, Tensor LinearParts::* part) {
  Tensors all;
  for (const LinearParts& layer : layers) append(all, list_of(layer.*part));
  return all;
}

Tensor aligned_weights(torch::TensorList weights, torch::ScalarType type) {
  int64_t rows = 0;
  for (const Tensor& weight : weights) rows += weight.size(0);
  const Tensor cast = rows % gpu::kPack == 0 ? cast_weights(weights, type) : padded_weights(weights, type);
  return padded(cast, {cast.size(0), parts_of(cast.size(1), gpu::kPack) * gpu::kPack}, type);
}

Tensor product(const Tensor& x, const Layers& layers, const ProductOptions& options) {
  // Padding takes launches of its own, which a network of small layers would not win back.
  constexpr int64_t kLeastAlignedInputs = 128;
  constexpr int64_t kLeastAlignedWork = 1 << 21;
  const LinearParts& first = layers[0];
  const Tensors saved = saved_by(x, first);
  Product::Plan plan{.options = options, .fp8 = first.fp8, .differentiates = will_differentiate(saved)};
  for (const LinearParts& layer : layers) plan.columns += layer.weight.size(0);
  plan.aligns = compute_type(x) != torch::kFloat && !first.lora_a.defined() &&
                (x.size(-1) >= kLeastAlignedInputs || x.numel() * plan.columns >= kLeastAlignedWork);
  plan.computes = options.after != After::nothing || !output_is_unused(saved);
  const auto all = [&](Tensor LinearParts::* part) { return parts_named(layers, part); };
  return shaped_like(
      x, Product::apply(as_rows(x), at::TensorList(all(&LinearParts::weight)),
                        at::TensorList(all(&LinearParts::bias)), at::TensorList(all(&LinearParts::lora_a)),
                        at::TensorList(all(&LinearParts::lora_b)), plan));
}

bool is_product(const Tensor& x, const Layers& layers) {
  const LinearParts& first = layers[0];
  const auto trains = [](const Tensor& one) { return one.defined() && one.requires_grad(); };
  const auto kind_of = [&](const LinearParts& layer) {
    return std::tuple(layer.weight.scalar_type(), trains(layer.weight), layer.bias.defined(),
                      trains(layer.bias), layer.lora_a.defined() ? layer.lora_a.size(0) : 0, layer.fp8);
  };
  // In fp8 the input is saved either for the weight or for LoRA.
  const bool takes_fp8 =
      compute_type(x) == torch::kBFloat16 && !(first.lora_a.defined() && trains(first.weight));
  return is_real(x) && (!first.fp8 || takes_fp8) &&
         std::ranges::all_of(layers, [&](const LinearParts& layer) {
           return is_layer_for(x, layer) && kind_of(layer) == kind_of(first);
         });
}

Implementation gpu_linear() { return plain_layer_on_gpu<After::nothing>(linear, "linear"); }

Implementation gpu_linear_relu() {
  return as_nonsmooth(plain_layer_on_gpu<After::relu>(linear_relu, "linear-relu"));
}

Implementation gpu_output_layer() {
  Implementation one = under_autocast(on_gpu(
      output_layer, "padded-output",
      [](const Tensor& x, const Tensor& weight) { return product(x, {{weight}}, {.leaves_gaps = true}); },
      [](const Tensor& x, const Tensor& weight) { return is_product(x, {{weight}}); }));
  one.batched = {0};
  one.large_weight = 1;
  return one;
}

Implementation gpu_lora_linear() { return adapted_layer_on_gpu(lora_linear, "lora-linear"); }

Implementation gpu_fp8_linear() { return only_in_bf16(adapted_layer_on_gpu(fp8_linear, "fp8-linear")); }

Implementation gpu_linear_gelu() {
  return as_layer(on_gpu(
      linear_gelu, "bias-gelu",
      [](const Tensor& x, const LinearParts& layer, const bool& by_tanh) {
        return product(x, {layer}, {by_tanh ? After::tanh_gelu : After::exact_gelu});
      },
      [](const Tensor& x, const LinearParts& layer, const bool& /*by_tanh*/) {
        return layer.bias.defined() && is_product(x, {layer});
      }));
}

/// All its arithmetic is the reference's, so it needs no trial.
Implementation gpu_conv2d() {
  const auto run = [](const Tensor& x, const Tensor& weight, const Tensor& bias, const int64_t& stride,
                      const int64_t& padding) {
    return conv2d.reference(x, KeptCast::apply(weight, compute_type(x)), bias, stride, padding);
  };
  return under_autocast(implement(conv2d, {"kept-casts"}, nullptr, run));
}

}  // namespace bench::ops
