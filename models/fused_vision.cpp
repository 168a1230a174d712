#include "bench/models/fused.h"

#include "kernel_glue.h"

namespace bench::fused {
namespace {

Tensor channels_last(const Tensor& images) { return images.contiguous(torch::MemoryFormat::ChannelsLast); }

Tensor empty_images(torch::IntArrayRef shape, torch::ScalarType type = torch::kFloat) {
  return at::empty(shape, type, torch::MemoryFormat::ChannelsLast);
}

kernels::ConvShape shape_of(const Tensor& x, const Tensor& weight, int64_t stride, int64_t padding) {
  TORCH_CHECK(x.dim() == 4 && x.size(1) == weight.size(1), "a convolution of ", weight.size(1),
              " channels was given ", x.sizes());
  return {x.size(0), x.size(2), x.size(3), weight.size(1), weight.size(0), weight.size(2), stride, padding};
}

int64_t padding_of(const torch::nn::Conv2dImpl& conv) {
  return std::get<torch::ExpandingArray<2>>(conv.options.padding())->at(0);
}

bool all_are(const torch::ExpandingArray<2>& pair, int64_t value) {
  return pair->at(0) == value && pair->at(1) == value;
}

/// Square, undilated, ungrouped and padded with zeros.
bool is_ordinary(const torch::nn::Conv2dImpl& conv) {
  const auto& options = conv.options;
  const auto* padding = std::get_if<torch::ExpandingArray<2>>(&options.padding());
  return padding != nullptr && all_are(*padding, padding_of(conv)) &&
         all_are(options.kernel_size(), conv.weight.size(2)) &&
         all_are(options.stride(), options.stride()->at(0)) && all_are(options.dilation(), 1) &&
         options.groups() == 1 && std::holds_alternative<torch::enumtype::kZeros>(options.padding_mode()) &&
         conv.weight.is_contiguous(torch::MemoryFormat::ChannelsLast);
}

struct Winograd : torch::autograd::Function<Winograd> {
  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& weight) {
    const kernels::ConvShape shape = shape_of(x, weight, 1, 1);
    const Tensor filters = at::empty({kernels::winograd_filter_floats(shape)});
    Tensor y = empty_images({shape.batch, shape.out, shape.height, shape.width});
    BENCH_TRACED("winograd_forward");
    kernels::winograd_forward(torch_pool(), shape, floats(x), floats(weight), floats(filters), floats(y));
    context->save_for_backward({x, weight, filters});
    return y;
  }
  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const Tensors saved = context->get_saved_variables();
    const Tensor dx = at::empty_like(saved[0]);
    const Tensor dweight = at::empty_like(saved[1]);
    BENCH_TRACED("winograd_backward");
    kernels::winograd_backward(torch_pool(), shape_of(saved[0], saved[1], 1, 1), floats(saved[0]),
                               floats(saved[2]), floats(channels_last(gradients[0])), floats(dx),
                               floats(dweight));
    return {dx, dweight};
  }
};

struct Unfolded : torch::autograd::Function<Unfolded> {
  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& weight, int64_t stride,
                        int64_t padding) {
    const kernels::ConvShape shape = shape_of(x, weight, stride, padding);
    Tensor y = empty_images({shape.batch, shape.out, shape.out_height(), shape.out_width()});
    BENCH_TRACED("unfolded_forward");
    kernels::unfolded_forward(torch_pool(), shape, floats(x), floats(weight), floats(y));
    context->save_for_backward({x, weight});
    context->saved_data["stride"] = stride;
    context->saved_data["padding"] = padding;
    return y;
  }
  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const Tensors saved = context->get_saved_variables();
    const auto shape = shape_of(saved[0], saved[1], context->saved_data["stride"].toInt(),
                                context->saved_data["padding"].toInt());
    const Tensor dx = gradient_for_input(context, saved[0]);
    const Tensor dweight = at::empty_like(saved[1]);
    BENCH_TRACED("unfolded_backward");
    kernels::unfolded_backward(torch_pool(), shape, floats(saved[0]), floats(saved[1]),
                               floats(channels_last(gradients[0])), floats(dx), floats(dweight));
    return {dx, dweight, {}, {}};
  }
};

struct ConvReluPool : torch::autograd::Function<ConvReluPool> {
  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& weight, const Tensor& bias,
                        int64_t padding) {
    const kernels::ConvShape shape = shape_of(x, weight, 1, padding);
    Tensor y = empty_images({shape.batch, shape.out, shape.out_height() / 2, shape.out_width() / 2});
    const Tensor winners = empty_images(y.sizes(), torch::kUInt16);
    BENCH_TRACED("conv_pool_forward");
    kernels::conv_pool_forward(torch_pool(), shape, floats(x), floats(weight), floats(bias), floats(y),
                               winners.data_ptr<uint16_t>());
    context->save_for_backward({x, weight, y, winners});
    context->saved_data["padding"] = padding;
    return y;
  }
  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const Tensors saved = context->get_saved_variables();
    const kernels::ConvShape shape = shape_of(saved[0], saved[1], 1, context->saved_data["padding"].toInt());
    const Tensor dx = gradient_for_input(context, saved[0]);
    const Tensor dweight = at::empty_like(saved[1]);
    const Tensor dbias = at::empty({shape.out});
    BENCH_TRACED("conv_pool_backward");
    kernels::conv_pool_backward(torch_pool(), shape, floats(saved[0]), floats(saved[1]), floats(saved[2]),
                                saved[3].data_ptr<uint16_t>(), floats(channels_last(gradients[0])),
                                floats(dx), floats(dweight), floats(dbias));
    return {dx, dweight, dbias, {}};
  }
};

struct LinearRelu : torch::autograd::Function<LinearRelu> {
  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& weight, const Tensor& bias,
                        bool relu) {
    Tensor y = at::empty({x.size(0), weight.size(0)});
    BENCH_TRACED("linear_forward");
    kernels::linear_forward(torch_pool(), {x.size(0), x.size(1), y.size(1), relu}, floats(x), floats(weight),
                            floats(bias), floats(y));
    context->save_for_backward({x, weight, relu ? y : Tensor()});
    return y;
  }
  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const Tensors saved = context->get_saved_variables();
    const kernels::LinearShape shape{saved[0].size(0), saved[0].size(1), saved[1].size(0),
                                     saved[2].defined()};
    const Tensor dx = gradient_for_input(context, saved[0]);
    const Tensor dweight = at::empty_like(saved[1]);
    const Tensor dbias = at::empty({shape.out});
    BENCH_TRACED("linear_backward");
    kernels::linear_backward(torch_pool(), shape, floats(saved[0]), floats(saved[1]), floats(saved[2]),
                             floats(gradients[0].contiguous()), floats(dx), floats(dweight), floats(dbias));
    return {dx, dweight, dbias, {}};
  }
};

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
Tensor observe_moments(const Tensor& x, torch::nn::BatchNorm2dImpl& norm) {
  const int64_t channels = x.size(1);
  const int64_t rows = x.numel() / channels;
  Tensor moments = at::empty({2, channels});
  BENCH_TRACED("channel_moments");
  kernels::channel_moments(torch_pool(), rows, channels, floats(x), floats(moments),
                           floats(moments) + channels);
  const double momentum = *norm.options.momentum();
  norm.running_mean.lerp_(moments[0], momentum);
  norm.running_var.lerp_(moments[1] * (static_cast<double>(rows) / static_cast<double>(rows - 1)), momentum);
  norm.num_batches_tracked.add_(1);
  return moments;
}

}  // namespace

bool fits(const torch::nn::Conv2dImpl& conv) {
  return in_use != nullptr && is_ordinary(conv) && !conv.bias.defined();
}

Tensor convolve(const Tensor& x, const torch::nn::Conv2dImpl& conv) {
  const kernels::ConvShape shape = shape_of(x, conv.weight, conv.options.stride()->at(0), padding_of(conv));
  const bool winograd = shape.size == 3 && shape.stride == 1 && shape.padding == 1 &&
                        shape.in % kernels::kChannelMultiple == 0 &&
                        shape.out % kernels::kChannelMultiple == 0;
  in_use->insert(winograd ? "winograd" : "unfolded-conv");
  return winograd ? Winograd::apply(channels_last(x), conv.weight)
                  : Unfolded::apply(channels_last(x), conv.weight, shape.stride, shape.padding);
}

bool fits(const Tensor& x, const torch::nn::Conv2dImpl& conv, const torch::nn::MaxPool2dImpl& pool) {
  const auto& options = pool.options;
  return in_use != nullptr && is_ordinary(conv) && conv.bias.defined() && all_are(options.kernel_size(), 2) &&
         all_are(options.stride(), 2) && all_are(options.padding(), 0) && all_are(options.dilation(), 1) &&
         !options.ceil_mode() &&
         kernels::conv_pool_fits(shape_of(x, conv.weight, conv.options.stride()->at(0), padding_of(conv)));
}

Tensor convolve_relu_pool(const Tensor& x, const torch::nn::Conv2dImpl& conv) {
  in_use->insert("conv-relu-pool");
  return ConvReluPool::apply(channels_last(x), conv.weight, conv.bias, padding_of(conv));
}

bool fits(const Tensor& x, const torch::nn::LinearImpl& linear) {
  return in_use != nullptr && linear.bias.defined() && x.dim() >= 2 && x.size(-1) == linear.weight.size(1);
}

Tensor linear(const Tensor& x, const torch::nn::LinearImpl& linear, bool relu) {
  in_use->insert(relu ? "linear-relu" : "linear");
  const Tensor y = LinearRelu::apply(x.flatten(0, -2).contiguous(), linear.weight, linear.bias, relu);
  return x.dim() == 2 ? y : y.unflatten(0, x.sizes().slice(0, x.dim() - 1));
}

bool fits(const Tensor& x, const torch::nn::BatchNorm2dImpl& norm) {
  const auto& options = norm.options;
  return in_use != nullptr && options.affine() && options.track_running_stats() && options.momentum() &&
         x.dim() == 4 && x.size(1) == options.num_features() && x.size(1) % kernels::kChannelMultiple == 0 &&
         (norm.is_training() ? x.numel() > x.size(1) : !torch::GradMode::is_enabled());
}

Tensor normalise(const Tensor& x, torch::nn::BatchNorm2dImpl& norm, const std::optional<Tensor>& shortcut,
                 bool relu) {
  in_use->insert("norm-add-relu");
  const Tensor input = channels_last(x);
  const Tensor moments =
      norm.is_training() ? observe_moments(input, norm) : at::stack({norm.running_mean, norm.running_var});
  TORCH_CHECK(!shortcut || shortcut->sizes() == x.sizes(), "a shortcut must have its block's shape");
  const auto added = shortcut ? std::optional(channels_last(*shortcut)) : std::nullopt;
  return NormAddRelu::apply(input, norm.weight, norm.bias, added, moments, norm.options.eps(), relu);
}

}  // namespace bench::fused
