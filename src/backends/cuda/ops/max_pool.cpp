#include "batch_norm.h"

namespace bench::ops {
namespace {

/// Of x alone, or of a BatchNorm's tensors, whose ReLU it then applies too.
struct MaxPool : torch::autograd::Function<MaxPool> {
  static Tensor forward(AutogradContext* context, at::TensorList inputs, double epsilon) {
    const Tensor& x = inputs[0];
    const bool normalises = inputs.size() > 1;
    Tensor y = at::empty({x.size(0), x.size(1), parts_of(x.size(2), 2), parts_of(x.size(3), 2)}, x.options(),
                         kChannelsLast);
    const Tensor winners = x.new_empty({y.numel() / y.size(1), parts_of(y.size(1), gpu::kPack)}, torch::kInt);
    Launch launch(x, normalises ? "norm_pool_forward" : "max_pool_forward", x.scalar_type());
    launch.run_each(winners.numel(), gpu::MaxPool{images_of(x), images_of(y),
                                                  normalises ? normalised(launch, inputs, epsilon)
                                                             : gpu::Normalised{launch(x)},
                                                  launch(y), launch(winners)});
    Tensors saved = normalises ? inputs.vec() : Tensors();
    saved.push_back(winners);
    context->save_for_backward(saved);
    context->saved_data = {{"sizes", x.sizes()}, {"epsilon", epsilon}};
    return y;
  }

  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensors saved = saved_tensors(context);
    const Tensor& winners = saved.back();
    const Tensor dy = arriving[0].contiguous(kChannelsLast);
    const auto arguments_for = [&](Launch& launch, const Tensor& dx, const gpu::Normalised& own) {
      return gpu::MaxPool{.input = images_of(dx),
                          .output = images_of(dy),
                          .own = own,
                          .winners = launch(winners),
                          .dy = launch(dy)};
    };
    if (saved.size() == 1) {
      const Tensor dx = at::empty(context->saved_data["sizes"].toIntVector(), dy.options(), kChannelsLast);
      Launch launch(dy, "max_pool_backward", dy.scalar_type());
      launch.run_each(winners.numel(), arguments_for(launch, dx, {.dx = launch(dx)}));
      return {dx, {}};
    }
    const NormGradients made(at::empty_like(saved[0]));
    const ColumnGrid channels(dy, dy.size(1), /*resident=*/2);
    for (const bool last : {false, true}) {
      Launch launch(dy, last ? "norm_pool_backward" : "norm_pool_gradient_sums", dy.scalar_type());
      gpu::MaxPool arguments = arguments_for(
          launch, made.dx, normalised(launch, saved, context->saved_data["epsilon"].toDouble(), &made, last));
      arguments.partials = launch(last ? Tensor() : channels.partials(dy, 2));
      channels.run(launch, arguments);
    }
    Tensors gradients = made.list();
    gradients.emplace_back();
    return gradients;
  }
};

bool max_pool_fits(const Tensor& x) {
  return is_real(x) && x.dim() == 4 && x.is_contiguous(kChannelsLast) &&
         x.numel() / x.size(1) * parts_of(x.size(1), gpu::kPack) <= INT32_MAX;
}

}  // namespace

Implementation gpu_max_pool() {
  return on_gpu(
      max_pool_3x3, "max-pool", [](const Tensor& x) { return MaxPool::apply(at::TensorList(x), 0.0); },
      max_pool_fits);
}

Implementation gpu_norm_relu_pool() {
  return as_nonsmooth(on_gpu(
      norm_relu_pool, "norm-relu-pool",
      [](const Tensor& x, const Tensors& state, const NormOptions& options) {
        return MaxPool::apply(at::TensorList(norm_tensors(x, state, options)), options.epsilon);
      },
      [](const Tensor& x, const Tensors& state, const NormOptions& options) {
        return options.relu && max_pool_fits(x) && batch_norm_fits(x, state, {}, options);
      }));
}

}  // namespace bench::ops
