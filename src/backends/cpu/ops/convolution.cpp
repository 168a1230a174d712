#include "norm.h"

namespace bench::ops {
namespace {

Tensor empty_images(torch::IntArrayRef shape, torch::ScalarType type = torch::kFloat) {
  return at::empty(shape, type, torch::MemoryFormat::ChannelsLast);
}

kernels::ConvShape shape_of(const Tensor& x, const Tensor& weight, int64_t stride, int64_t padding,
                            kernels::ProductType precision = kernels::ProductType::fp32) {
  return {x.size(0),      x.size(2), x.size(3), x.size(1), weight.size(0),
          weight.size(2), stride,    padding,   precision, x.size(1) / weight.size(1)};
}

/// It also fills in y's `moments`, unless those are null.
template <class Way>
struct Convolution : torch::autograd::Function<Convolution<Way>> {
  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& weight,
                        const std::optional<Tensor>& bias, int64_t stride, int64_t padding,
                        kernels::Moments moments) {
    const kernels::ConvShape shape = shape_of(x, weight, stride, padding, product_precision());
    Tensor y = empty_images({shape.batch, shape.out, shape.out_height(), shape.out_width()});
    Way::forward(shape, floats(x), floats(weight), bias, y, moments);
    context->save_for_backward({x, weight, bias.value_or(Tensor())});
    context->saved_data["stride"] = stride;
    context->saved_data["padding"] = padding;
    keep_precision(context);
    return y;
  }
  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const Tensors saved = saved_tensors(context);
    const auto shape = shape_of(saved[0], saved[1], context->saved_data["stride"].toInt(),
                                context->saved_data["padding"].toInt(), kept_precision(context));
    const Tensor dy = channels_last(gradients[0]);
    const Tensor dx = gradient_for_input(saved[0]);
    const Tensor dweight = at::empty_like(saved[1]);
    Way::backward(shape, floats(saved[0]), floats(saved[1]), floats(dy), floats(dx), floats(dweight));
    return {dx, dweight, bias_gradient(saved[2], dy), {}, {}, {}};
  }
};

struct ConvReluPool : torch::autograd::Function<ConvReluPool> {
  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& weight, const Tensor& bias,
                        int64_t padding) {
    const kernels::ConvShape shape = shape_of(x, weight, 1, padding);
    Tensor y = empty_images({shape.batch, shape.out, shape.out_height() / 2, shape.out_width() / 2});
    const Tensor winners = empty_images(y.sizes(), torch::kByte);
    BENCH_TRACED("conv_pool_forward");
    kernels::conv_pool_forward(torch_pool(), shape, floats(x), floats(weight), floats(bias), floats(y),
                               winners.data_ptr<uint8_t>());
    context->save_for_backward({x, weight, winners});
    context->saved_data["padding"] = padding;
    return y;
  }
  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const Tensors saved = saved_tensors(context);
    const kernels::ConvShape shape = shape_of(saved[0], saved[1], 1, context->saved_data["padding"].toInt());
    const Tensor dx = gradient_for_input(saved[0]);
    const Tensor dweight = at::empty_like(saved[1]);
    const Tensor dbias = at::empty({shape.out});
    BENCH_TRACED("conv_pool_backward");
    kernels::conv_pool_backward(torch_pool(), shape, floats(saved[0]), floats(saved[1]),
                                saved[2].data_ptr<uint8_t>(), floats(channels_last(gradients[0])), floats(dx),
                                floats(dweight), floats(dbias));
    return {dx, dweight, dbias, {}};
  }
};

bool is_convolution(const Tensor& x, const Tensor& weight, const Tensor& bias, int64_t padding) {
  return is_factor(x) && is_float32(weight) && x.dim() == 4 && weight.dim() == 4 &&
         x.size(1) % weight.size(1) == 0 && weight.size(0) % (x.size(1) / weight.size(1)) == 0 &&
         weight.size(2) == weight.size(3) && weight.is_contiguous(torch::MemoryFormat::ChannelsLast) &&
         std::min(x.size(2), x.size(3)) + 2 * padding >= weight.size(2) &&
         (!bias.defined() || is_weight(bias, {weight.size(0)}));
}

int64_t output_pixels(const Tensor& x, const Tensor& weight, int64_t stride, int64_t padding) {
  const kernels::ConvShape shape = shape_of(x, weight, stride, padding);
  return shape.batch * shape.out_height() * shape.out_width();
}

bool is_for_vectors(const Tensor& x, const Tensor& weight, const Tensor& bias, int64_t stride,
                    int64_t padding) {
  return is_convolution(x, weight, bias, padding) && x.size(1) == weight.size(1) &&
         !is_for_amx(output_pixels(x, weight, stride, padding) * weight.numel());
}

/// It saves less there than bf16 instructions do, and nothing on a few pixels or on pictures smaller than a
/// tile. For the input's gradient, each thread needs a block of an image's channels.
bool pays_at_stride_2(const Tensor& x, const Tensor& weight) {
  constexpr int64_t kLeastPixels = 256;
  constexpr int64_t kLeastSide = 7;
  return output_pixels(x, weight, 2, 1) >= kLeastPixels && std::min(x.size(2), x.size(3)) >= kLeastSide &&
         x.size(0) * parts_of(x.size(1), kernels::kWinogradBlock) >= at::get_num_threads() &&
         (product_precision() == kernels::ProductType::fp32 ||
          kernels::bf16_unit() == kernels::Bf16Unit::none);
}

/// Winograd transforms its weights at every step, and works in tiles of 4 x 4.
bool has_enough_pixels(const Tensor& x) {
  constexpr int64_t kLeastPixels = 64;
  return std::min(x.size(2), x.size(3)) >= 3 && x.size(0) * x.size(2) * x.size(3) >= kLeastPixels;
}

struct ByWinograd {
  static bool fits(const Tensor& x, const Tensor& weight, const Tensor& bias, const int64_t& stride,
                   const int64_t& padding) {
    return is_for_vectors(x, weight, bias, stride, padding) && weight.size(2) == 3 && padding == 1 &&
           has_enough_pixels(x) && (stride == 1 || (stride == 2 && pays_at_stride_2(x, weight))) &&
           weight.size(0) % kernels::kChannelMultiple == 0 && weight.size(1) % kernels::kChannelMultiple == 0;
  }
  static void forward(const kernels::ConvShape& shape, const float* x, const float* weight,
                      const std::optional<Tensor>& bias, const Tensor& y, const kernels::Moments& moments) {
    BENCH_TRACED("winograd_forward");
    kernels::winograd_forward(torch_pool(), shape, x, weight, floats(y), moments);
    if (bias) y.add_(bias->view({-1, 1, 1}));
  }
  static void backward(const auto&... arguments) {
    BENCH_TRACED("winograd_backward");
    kernels::winograd_backward(torch_pool(), arguments...);
  }
};

struct ByUnfolding {
  static bool fits(const Tensor& x, const Tensor& weight, const Tensor& bias, const int64_t& stride,
                   const int64_t& padding) {
    return is_for_vectors(x, weight, bias, stride, padding);
  }
  static void forward(const kernels::ConvShape& shape, const float* x, const float* weight,
                      const std::optional<Tensor>& bias, const Tensor& y, const kernels::Moments& moments) {
    BENCH_TRACED("unfolded_forward");
    kernels::unfolded_forward(torch_pool(), shape, x, weight, floats(y), moments, floats(bias));
  }
  static void backward(const auto&... arguments) {
    BENCH_TRACED("unfolded_backward");
    kernels::unfolded_backward(torch_pool(), arguments...);
  }
};

/// oneDNN has the wider groups, on which it is as fast.
struct InGroups {
  static bool fits(const Tensor& x, const Tensor& weight, const Tensor& bias, const int64_t& stride,
                   const int64_t& padding) {
    return is_convolution(x, weight, bias, padding) && x.size(1) > weight.size(1) &&
           kernels::grouped_fits(shape_of(x, weight, stride, padding));
  }
  static void forward(const kernels::ConvShape& shape, const float* x, const float* weight,
                      const std::optional<Tensor>& bias, const Tensor& y, const kernels::Moments& moments) {
    BENCH_TRACED("grouped_forward");
    kernels::grouped_forward(torch_pool(), shape, x, weight, floats(y), moments, floats(bias));
  }
  static void backward(const auto&... arguments) {
    BENCH_TRACED("grouped_backward");
    kernels::grouped_backward(torch_pool(), arguments...);
  }
};

template <class Way>
Implementation convolution_by(const char* name) {
  const auto run = [](const Tensor& x, const Tensor& weight, const Tensor& bias, const int64_t& stride,
                      const int64_t& padding) {
    return Convolution<Way>::apply(channels_last(x), weight, if_defined(bias), stride, padding,
                                   kernels::Moments());
  };
  return on_cpu(conv2d, {name}, run, Way::fits);
}

template <class Way>
Implementation convolution_and_norm_by(const char* name) {
  const auto run = [](const Tensor& x, const Tensor& weight, const int64_t& stride, const int64_t& padding,
                      const Tensors& state, const Tensor& shortcut, const NormOptions& options) {
    const Tensor moments = options.training ? at::empty({2, weight.size(0)}) : Tensor();
    const Tensor y =
        Convolution<Way>::apply(channels_last(x), weight, std::optional<Tensor>(), stride, padding,
                                options.training ? moments_in(moments) : kernels::Moments());
    return normalise_batch(y, moments, state, shortcut, options, /*owns_x=*/true);
  };
  const auto fits = [](const Tensor& x, const Tensor& weight, const int64_t& stride, const int64_t& padding,
                       const Tensors& state, const Tensor& shortcut, const NormOptions& options) {
    if (!Way::fits(x, weight, {}, stride, padding)) return false;
    const kernels::ConvShape shape = shape_of(x, weight, stride, padding);
    return batch_norm_takes({shape.batch, shape.out, shape.out_height(), shape.out_width()}, state, shortcut,
                            options);
  };
  return as_nonsmooth(on_cpu(conv_batch_norm, {name, kNormAddRelu}, run, fits));
}

}  // namespace

// Rounding the transformed tiles to bf16 would cost several times the digits that a direct convolution loses.
Implementation cpu_winograd() { return in_float32(convolution_by<ByWinograd>(kWinograd)); }
Implementation cpu_winograd_norm() { return in_float32(convolution_and_norm_by<ByWinograd>(kWinograd)); }
Implementation cpu_unfolded_conv() { return convolution_by<ByUnfolding>("unfolded-conv"); }
Implementation cpu_unfolded_conv_norm() { return convolution_and_norm_by<ByUnfolding>("unfolded-conv"); }
Implementation cpu_grouped_conv() { return in_float32(convolution_by<InGroups>("grouped-conv")); }
Implementation cpu_grouped_conv_norm() {
  return in_float32(convolution_and_norm_by<InGroups>("grouped-conv"));
}

Implementation cpu_conv_relu_pool() {
  return in_float32(on_cpu(
      conv_relu_pool, {"conv-relu-pool"},
      [](const Tensor& x, const Tensor& weight, const Tensor& bias, const int64_t&, const int64_t& padding) {
        return ConvReluPool::apply(channels_last(x), weight, bias, padding);
      },
      [](const Tensor& x, const Tensor& weight, const Tensor& bias, const int64_t& stride,
         const int64_t& padding) {
        return is_convolution(x, weight, bias, padding) && x.size(1) == weight.size(1) && bias.defined() &&
               kernels::conv_pool_fits(shape_of(x, weight, stride, padding));
      }));
}

}  // namespace bench::ops
