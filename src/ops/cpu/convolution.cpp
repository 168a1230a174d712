#include "glue.h"

namespace bench::ops {
namespace {

Tensor empty_images(torch::IntArrayRef shape, torch::ScalarType type = torch::kFloat) {
  return at::empty(shape, type, torch::MemoryFormat::ChannelsLast);
}

kernels::ConvShape shape_of(const Tensor& x, const Tensor& weight, int64_t stride, int64_t padding) {
  TORCH_CHECK(x.dim() == 4 && x.size(1) == weight.size(1), "a convolution of ", weight.size(1),
              " channels was given ", x.sizes());
  return {x.size(0), x.size(2), x.size(3), weight.size(1), weight.size(0), weight.size(2), stride, padding};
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

bool is_laid_out(const Tensor& weight) {
  return weight.size(2) == weight.size(3) && weight.is_contiguous(torch::MemoryFormat::ChannelsLast);
}

}  // namespace

Implementation cpu_winograd() {
  return on_cpu(
      conv2d, {kWinograd},
      [](const Tensor& x, const Tensor& weight, const auto&...) {
        return Winograd::apply(channels_last(x), weight);
      },
      [](const Tensor&, const Tensor& weight, const Tensor& bias, const int64_t& stride,
         const int64_t& padding) {
        return is_laid_out(weight) && !bias.defined() && weight.size(2) == 3 && stride == 1 && padding == 1 &&
               weight.size(0) % kernels::kChannelMultiple == 0 &&
               weight.size(1) % kernels::kChannelMultiple == 0;
      });
}

Implementation cpu_unfolded_conv() {
  return on_cpu(
      conv2d, {"unfolded-conv"},
      [](const Tensor& x, const Tensor& weight, const Tensor&, const int64_t& stride,
         const int64_t& padding) { return Unfolded::apply(channels_last(x), weight, stride, padding); },
      [](const Tensor&, const Tensor& weight, const Tensor& bias, const auto&...) {
        return is_laid_out(weight) && !bias.defined();
      });
}

Implementation cpu_conv_relu_pool() {
  return on_cpu(
      conv_relu_pool, {"conv-relu-pool"},
      [](const Tensor& x, const Tensor& weight, const Tensor& bias, const int64_t&, const int64_t& padding) {
        return ConvReluPool::apply(channels_last(x), weight, bias, padding);
      },
      [](const Tensor& x, const Tensor& weight, const Tensor& bias, const int64_t& stride,
         const int64_t& padding) {
        return is_laid_out(weight) && bias.defined() &&
               kernels::conv_pool_fits(shape_of(x, weight, stride, padding));
      });
}

}  // namespace bench::ops
