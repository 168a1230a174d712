#include <numeric>

#include "backends/cpu/kernels/mlp.h"
#include "glue.h"

namespace bench::ops {
namespace {

kernels::Mlp describe_mlp(const Tensor& x, torch::TensorList weights, int64_t activation,
                          bool laplacian = false, kernels::ProductType precision = product_precision()) {
  kernels::Mlp mlp{x.size(0), {x.size(1)}, {}, static_cast<kernels::Activation>(activation),
                   precision, laplacian};
  for (const Tensor& weight : weights) {
    TORCH_CHECK(weight.size(1) == mlp.widths.back(), "a layer of ", weight.size(1), " inputs was given ",
                mlp.widths.back());
    mlp.widths.push_back(weight.size(0));
    mlp.weights.push_back(floats(weight));
  }
  return mlp;
}

/// Room for the gradients of x, if it is wanted, and of each weight.
struct Gradients {
  Gradients(const Tensor& x, bool for_x, torch::TensorList weights)
      : tensors{for_x ? at::empty_like(x) : Tensor()} {
    pointers.x = floats(tensors[0]);
    for (const Tensor& weight : weights)
      pointers.weights.push_back(floats(tensors.emplace_back(at::empty_like(weight))));
  }
  Tensors tensors;
  kernels::MlpGradients pointers{};
};

struct WholeMlp : torch::autograd::Function<WholeMlp> {
  static Tensor forward(AutogradContext* context, const Tensor& x, torch::TensorList weights,
                        int64_t activation, bool laplacian, bool keeps) {
    Tensor y = at::empty({x.size(0), weights.back().size(0)});
    kernels::Mlp mlp = describe_mlp(x, weights, activation, laplacian);
    const Tensor kept = keeps ? at::empty({mlp.batch, std::accumulate(mlp.widths.begin() + 1,
                                                                      mlp.widths.end() - 1, int64_t{0})})
                              : Tensor();
    mlp.kept = floats(kept);
    BENCH_TRACED("mlp_forward");
    kernels::mlp_forward(torch_pool(), mlp, floats(x), floats(y));
    Tensors saved = weights.vec();
    saved.insert(saved.begin(), {x, kept});
    context->save_for_backward(saved);
    context->saved_data["activation"] = activation;
    context->saved_data["laplacian"] = laplacian;
    keep_precision(context);
    return y;
  }

  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensors saved = saved_tensors(context);
    const torch::TensorList weights = torch::TensorList(saved).slice(2);
    Gradients gradients(saved[0], context->needs_input_grad(0), weights);
    kernels::Mlp mlp = describe_mlp(saved[0], weights, context->saved_data["activation"].toInt(),
                                    context->saved_data["laplacian"].toBool(), kept_precision(context));
    mlp.kept = floats(saved[1]);
    BENCH_TRACED("mlp_backward");
    kernels::mlp_backward(torch_pool(), mlp, floats(saved[0]), floats(arriving[0].contiguous()),
                          gradients.pointers);
    gradients.tensors.resize(gradients.tensors.size() + 3);
    return gradients.tensors;
  }
};

/// The forward pass works out the gradients too, and the backward pass only scales them.
struct Regression : torch::autograd::Function<Regression> {
  static Tensors forward(AutogradContext* context, const Tensor& x, torch::TensorList weights,
                         int64_t activation, const Tensor& targets) {
    const Tensor y = at::empty({x.size(0), weights.back().size(0)});
    TORCH_CHECK(y.sizes() == targets.sizes(), "outputs of ", y.sizes(), " have targets of ", targets.sizes());
    const Gradients gradients(x, x.requires_grad(), weights);
    BENCH_TRACED("mlp_regress");
    const double loss = kernels::mlp_regress(torch_pool(), describe_mlp(x, weights, activation), floats(x),
                                             floats(targets), floats(y), gradients.pointers);
    context->save_for_backward(gradients.tensors);
    context->mark_non_differentiable({y});
    context->set_materialize_grads(false);
    return {y, at::scalar_tensor(loss)};
  }

  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    Tensors gradients = saved_tensors(context);
    const auto scale = arriving[1].item<float>();
    for (Tensor& gradient : gradients) {
      if (gradient.defined() && scale != 1) gradient = gradient * scale;
    }
    gradients.resize(gradients.size() + 2);
    return gradients;
  }
};

bool is_mlp(const Tensor& x, const Tensors& weights) {
  return is_factor(x) && x.dim() == 2 && std::ranges::all_of(weights, [](const Tensor& weight) {
           return is_float32(weight) && weight.is_contiguous();
         });
}

/// With one vector to a row, rounding the activations costs more than bf16's products save.
bool is_too_narrow_for_bf16(const Tensors& weights) {
  constexpr int64_t kWidest = 16;
  return std::ranges::all_of(weights, [](const Tensor& weight) { return weight.size(0) <= kWidest; });
}

/// Each thread has its own copy of the weights and of their gradients, which in wide layers costs more than a
/// small batch's products.
bool trains_faster_by_layers(const Tensor& x, const Tensors& weights) {
  const int64_t width = weights[0].size(0);
  return will_differentiate(weights) && width > 128 &&
         x.size(0) <= std::min<int64_t>(width * width / 256, 4096);
}

/// From this width on, fetching the activations costs less than working them out again.
constexpr int64_t kLeastKept = 96;

template <bool kNarrow>
Implementation whole_mlp() {
  const auto run = [](const Tensor& x, const Tensors& weights, const Activation& activation) {
    const Autocast precision(torch::kCPU, kNarrow ? std::nullopt : autocast_type(torch::kCPU));
    return WholeMlp::apply(dense(x), torch::TensorList(weights), static_cast<int64_t>(activation),
                           /*laplacian=*/false,
                           /*keeps=*/will_differentiate(weights) && weights[0].size(0) >= kLeastKept);
  };
  const auto fits = [](const Tensor& x, const Tensors& weights, const Activation& /*activation*/) {
    return is_mlp(x, weights) && is_too_narrow_for_bf16(weights) == kNarrow &&
           !trains_faster_by_layers(x, weights);
  };
  return as_nonsmooth(on_cpu(mlp, {"fused-mlp"}, run, fits));
}

template <bool kNarrow>
Implementation regression() {
  const auto run = [](const Tensor& x, const Tensors& weights, const Activation& activation,
                      const Tensor& targets) {
    const Autocast precision(torch::kCPU, kNarrow ? std::nullopt : autocast_type(torch::kCPU));
    return Regression::apply(dense(x), torch::TensorList(weights), static_cast<int64_t>(activation),
                             dense(targets));
  };
  const auto fits = [](const Tensor& x, const Tensors& weights, const auto&...) {
    return is_mlp(x, weights) && is_too_narrow_for_bf16(weights) == kNarrow &&
           !trains_faster_by_layers(x, weights);
  };
  return as_nonsmooth(on_cpu(mlp_regression, {"fused-mlp", "fused-loss"}, run, fits));
}

}  // namespace

Implementation cpu_whole_mlp() { return whole_mlp<false>(); }
Implementation cpu_small_mlp() { return in_float32(whole_mlp<true>()); }
Implementation cpu_mlp_laplacian() {
  return on_cpu(
      mlp_laplacian, {"fused-mlp", kForwardLaplacian},
      [](const Tensor& x, const Tensors& weights, const Activation& activation) {
        return WholeMlp::apply(dense(x), torch::TensorList(weights), static_cast<int64_t>(activation),
                               /*laplacian=*/true, /*keeps=*/false);
      },
      [](const Tensor& x, const Tensors& weights, const Activation& activation) {
        return is_mlp(x, weights) && x.size(0) % 4 == 0 &&
               (activation == Activation::sigmoid || activation == Activation::tanh);
      });
}
Implementation cpu_mlp_regression() { return regression<false>(); }
Implementation cpu_small_regression() { return in_float32(regression<true>()); }

}  // namespace bench::ops
