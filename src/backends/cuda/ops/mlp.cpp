#include <fmt/format.h>

#include <bit>

#include "launch.h"

namespace bench::ops {
namespace {

constexpr int64_t kWidestMlp = 128;
constexpr int64_t kMostMlpWarps = 8;
static_assert(static_cast<int>(gpu::MlpActivation::relu) == static_cast<int>(Activation::relu) &&
              static_cast<int>(gpu::MlpActivation::sigmoid) == static_cast<int>(Activation::sigmoid) &&
              static_cast<int>(gpu::MlpActivation::tanh) == static_cast<int>(Activation::tanh));

/// One launch of the MLP's kernel, with as many warps as shared memory has room for.
class MlpLaunch {
 public:
  MlpLaunch(const Tensor& x, torch::TensorList weights, int64_t activation, gpu::MlpWork work,
            torch::ScalarType type)
      : x_(x), weights_(weights), width_(padded_width(x, weights)), launch_(x, "mlp", type, width_) {
    const auto layers = std::ssize(weights);
    arguments_ = {.shape = {static_cast<int>(layers), {static_cast<int>(x.size(1))}},
                  .rows = x.size(0),
                  .work = work,
                  .activation = static_cast<gpu::MlpActivation>(activation),
                  .x = launch_(x)};
    for (int64_t i = 0; i < layers; ++i) {
      arguments_.shape.widths[i + 1] = static_cast<int>(weights[i].size(0));
      arguments_.weights[i] = launch_(weights[i]);
    }

    const KernelRunner::Limits limits = limits_of(x);
    const int64_t buffers = work == gpu::MlpWork::infer ? 1 : layers + 1;
    const auto bytes = [&](int64_t held_layers, int64_t warps) {
      return (width_ * static_cast<int64_t>(c10::elementSize(type)) + 16) *
             (held_layers * width_ + buffers * warps * gpu::kWarpRows);
    };
    arguments_.holds_weights = bytes(layers, kMostMlpWarps / 2) <= limits.shared_bytes;
    const int64_t held = arguments_.holds_weights ? layers : 1;
    while (warps_ > 0 && bytes(held, warps_) > limits.shared_bytes) warps_ /= 2;
    if (warps_ == 0)
      throw Unsuited(fmt::format("it needs {} KiB of shared memory, and this GPU has {}", bytes(1, 1) >> 10,
                                 limits.shared_bytes >> 10));
    shared_bytes_ = bytes(held, warps_);
    blocks_ =
        std::min(parts_of(x.size(0), warps_ * gpu::kWarpRows),
                 limits.processors * std::clamp<int64_t>(limits.shared_bytes / (shared_bytes_ + 1024), 1, 2));
  }

  void infer(const Tensor& y) {
    arguments_.y = launch_(y);
    run();
  }

  /// Gives the gradient of x if it is wanted, those of the weights in one row, and the mean squared error.
  /// All but `dy`, or only `dy`, are defined.
  Tensors train(const Tensor& y, const Tensor& targets, const Tensor& dy, bool wants_dx) {
    const float loss_scale = targets.defined() ? 1 / static_cast<float>(targets.numel()) : 0;
    const float gradient_scale = targets.defined() ? 2 * loss_scale : 1;
    const Tensor dx = wants_dx ? at::empty_like(x_) : Tensor();
    const Tensor partials = float_buffer(x_, {blocks_, std::ssize(weights_) * width_ * width_ + 4});
    arguments_.y = launch_(y);
    arguments_.targets = launch_(targets);
    arguments_.dy = launch_(dy);
    arguments_.dx = launch_(dx);
    arguments_.dx_scale = gradient_scale;
    arguments_.partials = launch_(partials);
    run();

    int64_t count = 0;
    for (const Tensor& weight : weights_) count += weight.numel();
    const Tensor gradients = float_buffer(x_, {count});
    const Tensor loss = float_buffer(x_, {});
    Launch launch(x_, "mlp_totals");
    run_totals(launch, partials.size(1),
               gpu::MlpTotals{arguments_.shape, static_cast<int>(width_), partials_of(launch, partials),
                              gradient_scale, loss_scale, launch(gradients), launch(loss)});
    return {dx, gradients, loss};
  }

 private:
  static int64_t padded_width(const Tensor& x, torch::TensorList weights) {
    int64_t widest = std::max<int64_t>(16, x.size(1));
    for (const Tensor& weight : weights) widest = std::max(widest, weight.size(0));
    return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(widest)));
  }
  void run() { launch_.run({blocks_, 1}, {warps_ * gpu::kWarp, 1}, shared_bytes_ / 4, arguments_); }

  const Tensor& x_;
  torch::TensorList weights_;
  int64_t width_;
  Launch launch_;
  gpu::Mlp arguments_{};
  int64_t warps_ = kMostMlpWarps;
  int64_t blocks_ = 0;
  int64_t shared_bytes_ = 0;
};

/// For a function of x, the weights and `others` more inputs.
Tensors mlp_gradients(const Tensor& dx, const Tensor& row, torch::TensorList weights, size_t others) {
  Tensors gradients = {dx};
  int64_t first = 0;
  for (const Tensor& weight : weights)
    gradients.push_back(
        row.narrow(0, std::exchange(first, first + weight.numel()), weight.numel()).view(weight.sizes()));
  gradients.resize(gradients.size() + others);
  return gradients;
}

/// The backward pass computes the layers' outputs again, which is quicker than keeping them.
struct MlpLayers : torch::autograd::Function<MlpLayers> {
  static Tensor forward(AutogradContext* context, const Tensor& x, torch::TensorList weights,
                        int64_t activation) {
    Tensor y = x.new_empty({x.size(0), weights.back().size(0)}, compute_type(x));
    MlpLaunch(x, weights, activation, gpu::MlpWork::infer, y.scalar_type()).infer(y);
    Tensors saved = weights.vec();
    saved.insert(saved.begin(), x);
    context->save_for_backward(saved);
    context->saved_data["activation"] = activation;
    return y;
  }

  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensors saved = saved_tensors(context);
    const torch::TensorList weights = torch::TensorList(saved).slice(1);
    const Tensors results = MlpLaunch(saved[0], weights, context->saved_data["activation"].toInt(),
                                      gpu::MlpWork::backward, arriving[0].scalar_type())
                                .train({}, {}, arriving[0].contiguous(), context->needs_input_grad(0));
    return mlp_gradients(results[0], results[1], weights, 1);
  }
};

/// The forward pass works out the gradients too, and the backward pass only scales them.
struct LayersAndLoss : torch::autograd::Function<LayersAndLoss> {
  static Tensors forward(AutogradContext* context, const Tensor& x, torch::TensorList weights,
                         int64_t activation, const Tensor& targets) {
    const Tensor y = at::empty_like(targets, compute_type(x));
    const Tensors results = MlpLaunch(x, weights, activation, gpu::MlpWork::regress, y.scalar_type())
                                .train(y, targets, {}, x.requires_grad());
    Tensors saved = weights.vec();
    saved.insert(saved.begin(), {results[0], results[1]});
    context->save_for_backward(saved);
    context->mark_non_differentiable({y});
    context->set_materialize_grads(false);
    return {y, results[2]};
  }

  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensors saved = saved_tensors(context);
    return mlp_gradients(saved[0].defined() ? saved[0] * arriving[1] : Tensor(), saved[1] * arriving[1],
                         torch::TensorList(saved).slice(2), 2);
  }
};

bool mlp_fits(const Tensor& x, const Tensors& weights, const Activation& /*activation*/) {
  if (x.dim() != 2 || x.numel() == 0 || x.scalar_type() != torch::kFloat || weights.size() > gpu::kMostLayers)
    return false;
  int64_t width = x.size(1);
  return width <= kWidestMlp && std::ranges::all_of(weights, [&](const Tensor& weight) {
           return is_weight(weight, {weight.size(0), std::exchange(width, weight.size(0))}) &&
                  width <= kWidestMlp;
         });
}

}  // namespace

Implementation gpu_whole_mlp() {
  return as_nonsmooth(on_gpu(
      mlp, "fused-mlp",
      [](const Tensor& x, const Tensors& weights, const Activation& activation) {
        return MlpLayers::apply(x.contiguous(), torch::TensorList(weights), static_cast<int64_t>(activation));
      },
      mlp_fits));
}

Implementation gpu_mlp_regression() {
  return as_nonsmooth(on_gpu(
      mlp_regression, "fused-mlp-loss",
      [](const Tensor& x, const Tensors& weights, const Activation& activation, const Tensor& targets) {
        return LayersAndLoss::apply(x.contiguous(), torch::TensorList(weights),
                                    static_cast<int64_t>(activation), targets.contiguous());
      },
      [](const Tensor& x, const Tensors& weights, const Activation& activation, const Tensor& targets) {
        return mlp_fits(x, weights, activation) && targets.scalar_type() == torch::kFloat &&
               !targets.requires_grad() && targets.sizes().equals({x.size(0), weights.back().size(0)});
      }));
}

}  // namespace bench::ops
