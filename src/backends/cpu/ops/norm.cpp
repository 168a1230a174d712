#include "norm.h"

#include <torch/csrc/autograd/graph_task.h>

namespace bench::ops {
namespace {

/// `moments` is the mean and the variance. The backward pass takes them to be x's own.
struct NormAddRelu : torch::autograd::Function<NormAddRelu> {
  static kernels::Norm describe(const Tensor& x, const Tensor& weight, const Tensor& bias,
                                const Tensor& moments, double epsilon, bool relu, int64_t rectifier) {
    const int64_t channels = x.size(1);
    return {x.numel() / channels,
            channels,
            relu,
            floats(weight),
            floats(bias),
            floats(moments),
            floats(moments) + channels,
            epsilon,
            static_cast<Rectifier>(rectifier)};
  }
  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const std::optional<Tensor>& shortcut, const Tensor& moments, double epsilon,
                        bool relu, int64_t rectifier, bool owns_x) {
    Tensor y = at::empty_like(x);
    BENCH_TRACED("norm_forward");
    kernels::norm_forward(torch_pool(), describe(x, weight, bias, moments, epsilon, relu, rectifier),
                          floats(x), floats(shortcut), floats(y));
    context->save_for_backward({x, weight, bias, moments, shortcut && relu ? y : Tensor()});
    context->saved_data["adds"] = shortcut.has_value();
    context->saved_data["rectifier"] = rectifier;
    context->saved_data["epsilon"] = epsilon;
    context->saved_data["relu"] = relu;
    context->saved_data["owns_x"] = owns_x;
    return y;
  }
  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const Tensors saved = saved_tensors(context);
    const kernels::Norm norm =
        describe(saved[0], saved[1], saved[2], saved[3], context->saved_data["epsilon"].toDouble(),
                 context->saved_data["relu"].toBool(), context->saved_data["rectifier"].toInt());
    // Memory that is being read anyway costs less to write.
    const bool in_place =
        context->saved_data["owns_x"].toBool() && !torch::autograd::get_current_graph_task_keep_graph();
    const Tensor dx = in_place ? saved[0].detach() : at::empty_like(saved[0]);
    const Tensor dshortcut = saved[4].defined() ? at::empty_like(dx) : Tensor();
    const Tensor dweight = at::empty_like(saved[1]);
    const Tensor dbias = at::empty_like(saved[2]);
    BENCH_TRACED("norm_backward");
    kernels::norm_backward(torch_pool(), norm, floats(saved[0]), floats(saved[4]),
                           floats(channels_last(gradients[0])), floats(dx), floats(dshortcut),
                           floats(dweight), floats(dbias));
    const bool passes_on = context->saved_data["adds"].toBool() && !norm.relu;
    return {dx, dweight, dbias, passes_on ? gradients[0] : dshortcut, {}, {}, {}, {}, {}};
  }
};

void follow_moments(const Tensor& moments, int64_t rows, const Tensors& state, double momentum) {
  const kernels::Moments found = moments_in(moments);
  const double unbiased = static_cast<double>(rows) / static_cast<double>(rows - 1);
  float* mean = floats(state[2]);
  float* variance = floats(state[3]);
  for (int64_t c = 0; c < moments.size(1); ++c) {
    mean[c] += static_cast<float>(momentum * (found.mean[c] - mean[c]));
    variance[c] += static_cast<float>(momentum * (unbiased * found.variance[c] - variance[c]));
  }
  state[4].add_(1);
}

Tensor normalise(const Tensor& x, const Tensors& state, const Tensor& shortcut, const NormOptions& options) {
  const Tensor input = channels_last(x);
  if (!options.training) return normalise_batch(input, {}, state, shortcut, options);
  const Tensor moments = at::empty({2, x.size(1)});
  {
    BENCH_TRACED("channel_moments");
    kernels::channel_moments(torch_pool(), x.numel() / x.size(1), x.size(1), floats(input),
                             moments_in(moments));
  }
  return normalise_batch(input, moments, state, shortcut, options);
}

}  // namespace

bool batch_norm_takes(torch::IntArrayRef shape, const Tensors& state, const Tensor& shortcut,
                      const NormOptions& options) {
  return shape.size() == 4 &&
         std::all_of(state.begin(), state.begin() + 4,
                     [&](const Tensor& one) { return is_weight(one, {shape[1]}); }) &&
         (!shortcut.defined() ||
          (is_factor(shortcut) && shortcut.sizes() == shape && options.rectifier == Rectifier::relu)) &&
         (options.training ? shape[0] * shape[2] * shape[3] > 1 : !torch::GradMode::is_enabled());
}

Tensor normalise_batch(const Tensor& x, const Tensor& moments, const Tensors& state, const Tensor& shortcut,
                       const NormOptions& options, bool owns_x) {
  const auto added = shortcut.defined() ? std::optional(channels_last(shortcut)) : std::nullopt;
  const int64_t rows = x.numel() / x.size(1);
  if (options.training) {
    follow_moments(moments, rows, state, options.momentum);
    return NormAddRelu::apply(x, state[0], state[1], added, moments, options.epsilon, options.relu,
                              static_cast<int64_t>(options.rectifier), owns_x);
  }
  Tensor y = owns_x ? x : at::empty_like(x);
  BENCH_TRACED("norm_forward");
  kernels::norm_forward(torch_pool(),
                        {rows, x.size(1), options.relu, floats(state[0]), floats(state[1]), floats(state[2]),
                         floats(state[3]), options.epsilon, options.rectifier},
                        floats(x), floats(added), floats(y));
  return y;
}

Implementation cpu_norm_add_relu() {
  return on_cpu(batch_norm, {kNormAddRelu}, normalise, [](const Tensor& x, const auto&... rest) {
    return is_float32(x) && batch_norm_takes(x.sizes(), rest...);
  });
}

}  // namespace bench::ops
