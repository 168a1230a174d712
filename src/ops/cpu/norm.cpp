#include "glue.h"

namespace bench::ops {
namespace {

/// `moments` is the mean and the variance. The backward pass takes them to be x's own.
struct NormAddRelu : torch::autograd::Function<NormAddRelu> {
  static kernels::Norm describe(const Tensor& x, const Tensor& weight, const Tensor& bias,
                                const Tensor& moments, double epsilon, bool relu) {
    const int64_t channels = x.size(1);
    return {x.numel() / channels,       channels, relu, floats(weight), floats(bias), floats(moments),
            floats(moments) + channels, epsilon};
  }
  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const std::optional<Tensor>& shortcut, const Tensor& moments, double epsilon,
                        bool relu) {
    Tensor y = at::empty_like(x);
    BENCH_TRACED("norm_forward");
    kernels::norm_forward(torch_pool(), describe(x, weight, bias, moments, epsilon, relu), floats(x),
                          floats(shortcut.value_or(Tensor())), floats(y));
    context->save_for_backward({x, weight, bias, moments, shortcut ? y : Tensor()});
    context->saved_data["epsilon"] = epsilon;
    context->saved_data["relu"] = relu;
    return y;
  }
  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const Tensors saved = context->get_saved_variables();
    const kernels::Norm norm =
        describe(saved[0], saved[1], saved[2], saved[3], context->saved_data["epsilon"].toDouble(),
                 context->saved_data["relu"].toBool());
    const Tensor dx = at::empty_like(saved[0]);
    const Tensor dshortcut = saved[4].defined() ? at::empty_like(dx) : Tensor();
    const Tensor dweight = at::empty_like(saved[1]);
    const Tensor dbias = at::empty_like(saved[2]);
    BENCH_TRACED("norm_backward");
    kernels::norm_backward(torch_pool(), norm, floats(saved[0]), floats(saved[4]),
                           floats(channels_last(gradients[0])), floats(dx), floats(dshortcut),
                           floats(dweight), floats(dbias));
    return {dx, dweight, dbias, dshortcut, {}, {}, {}};
  }
};

/// The batch's moments, which also move the running ones as BatchNorm does.
Tensor observe_moments(const Tensor& x, const Tensors& state, double momentum) {
  const int64_t channels = x.size(1);
  const int64_t rows = x.numel() / channels;
  Tensor moments = at::empty({2, channels});
  BENCH_TRACED("channel_moments");
  kernels::channel_moments(torch_pool(), rows, channels, floats(x), floats(moments),
                           floats(moments) + channels);
  state[2].lerp_(moments[0], momentum);
  state[3].lerp_(moments[1] * (static_cast<double>(rows) / static_cast<double>(rows - 1)), momentum);
  state[4].add_(1);
  return moments;
}

Tensor normalise(const Tensor& x, const Tensors& state, const Tensor& shortcut, const NormOptions& options) {
  const Tensor input = channels_last(x);
  const Tensor moments =
      options.training ? observe_moments(input, state, options.momentum) : at::stack({state[2], state[3]});
  const auto added = shortcut.defined() ? std::optional(channels_last(shortcut)) : std::nullopt;
  return NormAddRelu::apply(input, state[0], state[1], added, moments, options.epsilon, options.relu);
}

bool norm_fits(const Tensor& x, const Tensors& state, const Tensor& shortcut, const NormOptions& options) {
  return x.size(1) == state[0].numel() && x.size(1) % kernels::kChannelMultiple == 0 &&
         (!shortcut.defined() || shortcut.sizes() == x.sizes()) &&
         (options.training ? x.numel() > x.size(1) : !torch::GradMode::is_enabled());
}

}  // namespace

Implementation cpu_norm_add_relu() { return on_cpu(batch_norm, {"norm-add-relu"}, normalise, norm_fits); }

}  // namespace bench::ops
