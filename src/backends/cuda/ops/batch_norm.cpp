#include "launch.h"

namespace bench::ops {
namespace {

/// The batch's mean and variance, which also move the running ones as BatchNorm does.
Tensors batch_moments(const Tensor& x, const Tensors& state, double momentum) {
  const ColumnGrid channels(x, x.size(1));
  const Tensor partials = channels.partials(x, 2);
  Launch sums(x, "batch_norm_sums", x.scalar_type());
  channels.run(sums, gpu::BatchNorm{.shape = channels.shape, .x = sums(x), .partials = sums(partials)});
  const Tensor moments = float_buffer(x, {2, x.size(1)});
  Launch launch(x, "batch_norm_moments", x.scalar_type());
  run_totals(launch, x.size(1),
             gpu::BatchMoments{channels.shape, static_cast<float>(momentum), launch(x, 0),
                               partials_of(launch, partials), launch(moments), launch(state[2], 2),
                               launch(state[3], 2), launch(state[4])});
  return moments.unbind();
}

/// The backward pass takes the moments to be x's own.
struct Normalise : torch::autograd::Function<Normalise> {
  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const std::optional<Tensor>& shortcut, const Tensor& mean, const Tensor& variance,
                        const NormOptions& options) {
    const ColumnGrid channels(x, x.size(1));
    Tensor y = at::empty_like(x);
    const Tensor passed =
        options.relu && options.training
            ? x.new_empty({channels.shape.rows, parts_of(x.size(1), gpu::kPack)}, torch::kByte)
            : Tensor();
    Launch launch(x, "batch_norm_forward", x.scalar_type());
    channels.run(
        launch, gpu::BatchNorm{channels.shape, static_cast<float>(options.epsilon), launch(x), launch(mean),
                               launch(variance), launch(weight), launch(bias),
                               launch(shortcut.value_or(Tensor())), options.relu, launch(passed), launch(y)});
    context->save_for_backward({x, weight, mean, variance, passed});
    context->saved_data["epsilon"] = options.epsilon;
    context->saved_data["adds"] = shortcut.has_value();
    return y;
  }

  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensors saved = saved_tensors(context);
    const Tensor& x = saved[0];
    const Tensor dy = arriving[0].contiguous(kChannelsLast);
    const ColumnGrid channels(x, x.size(1));
    const auto arguments_for = [&](Launch& launch) {
      return gpu::BatchNorm{.shape = channels.shape,
                            .epsilon = static_cast<float>(context->saved_data["epsilon"].toDouble()),
                            .x = launch(x),
                            .mean = launch(saved[2]),
                            .variance = launch(saved[3]),
                            .weight = launch(saved[1]),
                            .passed = launch(saved[4]),
                            .dy = launch(dy)};
    };
    const Tensor partials = channels.partials(x, 2);
    Launch sums(x, "batch_norm_gradient_sums", x.scalar_type());
    gpu::BatchNorm arguments = arguments_for(sums);
    arguments.partials = sums(partials);
    channels.run(sums, arguments);
    const Tensor totals = sum_partials(partials);

    const Tensor dx = at::empty_like(x);
    const Tensor dshortcut = context->saved_data["adds"].toBool() ? at::empty_like(x) : Tensor();
    Launch launch(x, "batch_norm_backward", x.scalar_type());
    arguments = arguments_for(launch);
    arguments.totals = launch(totals);
    arguments.dx = launch(dx);
    arguments.dshortcut = launch(dshortcut);
    channels.run(launch, arguments);
    return {dx, totals.chunk(2)[1], totals.chunk(2)[0], dshortcut, {}, {}, {}};
  }
};

Tensor normalise_batch(const Tensor& x, const Tensors& state, const Tensor& shortcut,
                       const NormOptions& options) {
  const Tensors moments =
      options.training ? batch_moments(x, state, options.momentum) : Tensors{state[2], state[3]};
  const auto added = shortcut.defined() ? std::optional(shortcut.contiguous(kChannelsLast)) : std::nullopt;
  return Normalise::apply(x, state[0], state[1], added, moments[0], moments[1], options);
}

bool batch_norm_fits(const Tensor& x, const Tensors& state, const Tensor& shortcut,
                     const NormOptions& options) {
  return is_real(x) && x.is_contiguous(kChannelsLast) &&
         std::all_of(state.begin(), state.begin() + 4,
                     [&](const Tensor& one) { return is_weight(one, {x.size(1)}); }) &&
         (!shortcut.defined() || (shortcut.sizes() == x.sizes() && shortcut.dtype() == x.dtype())) &&
         (options.training ? x.numel() > x.size(1) : !torch::GradMode::is_enabled());
}

}  // namespace

Implementation gpu_norm_add_relu() {
  return as_nonsmooth(on_gpu(batch_norm, "norm-add-relu", normalise_batch, batch_norm_fits));
}

}  // namespace bench::ops
