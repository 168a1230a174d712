#include "launch.h"

namespace bench::ops {
namespace {

constexpr int64_t kImageThreads = 256;
/// The kernels count within an image in 32 bits.
constexpr int64_t kMostImageValues = 1 << 30;

bool are_images(const Tensor& x) {
  return x.dim() == 4 && x.numel() > 0 && x.numel() / x.size(0) <= kMostImageValues &&
         (x.is_contiguous() || x.is_contiguous(kChannelsLast));
}

Tensor gather_batch(const Tensor& pixels, const Tensor& samples, const Tensor& draws,
                    const Augmentation& augmentation, const bool& channels_last) {
  const int64_t count = samples.defined() ? samples.numel() : pixels.size(0);
  Tensor y = at::empty({count, pixels.size(1), pixels.size(2), pixels.size(3)},
                       pixels.options().dtype(torch::kFloat),
                       channels_last ? kChannelsLast : torch::MemoryFormat::Contiguous);
  if (count == 0) return y;
  Launch launch(y, "gather_pictures");
  gpu::GatherPictures arguments{
      .from = images_of(pixels),
      .to = images_of(y),
      .pixels = launch(pixels, static_cast<double>(count) / static_cast<double>(pixels.size(0))),
      .samples = launch(samples),
      .draws = launch(draws),
      .padding = static_cast<int>(augmentation.padding),
      .y = launch(y)};
  const Colours colours = augmentation.colours.value_or(Colours{{0, 0, 0}, {1, 1, 1}});
  for (size_t i = 0; i < 3; ++i) {
    arguments.scale[i] = static_cast<float>(1.0 / 255 / colours.deviation.at(i));
    arguments.shift[i] = static_cast<float>(-colours.mean.at(i) / colours.deviation.at(i));
  }
  constexpr int64_t kResidentThreads = 768;  // as the kernel's launch bounds say
  const int64_t packs = parts_of(y.numel() / count, gpu::kPack);
  const int64_t across = parts_of(packs, kImageThreads);
  const int64_t threads = parts_of(packs, across * gpu::kWarp) * gpu::kWarp;
  const int64_t slices =
      std::clamp<int64_t>(kResidentThreads / threads * limits_of(y).processors / across, 1, count);
  launch.run({across, slices}, {threads, 1}, 0, arguments);
  return y;
}

int64_t pooled_size(int64_t size, int64_t filter, int64_t stride, int64_t padding) {
  return ((size + 2 * padding - filter) / stride + 1) / 2;
}

struct PooledConvolution : torch::autograd::Function<PooledConvolution> {
  static gpu::ConvPool describe(AutogradContext* context, const Tensor& x, const Tensor& weight,
                                const Tensor& winners) {
    return {images_of(x), images_of(weight), images_of(winners),
            static_cast<int>(context->saved_data["stride"].toInt()),
            static_cast<int>(context->saved_data["padding"].toInt())};
  }

  static Tensor forward(AutogradContext* context, const Tensor& x, const Tensor& weight, const Tensor& bias,
                        int64_t stride, int64_t padding) {
    Tensor y = at::empty({x.size(0), weight.size(0), pooled_size(x.size(2), weight.size(2), stride, padding),
                          pooled_size(x.size(3), weight.size(3), stride, padding)},
                         x.options(), weight.suggest_memory_format());
    const Tensor winners = at::empty_like(y, torch::kByte);
    context->saved_data["stride"] = stride;
    context->saved_data["padding"] = padding;
    context->save_for_backward({x, weight, winners});
    Launch launch(x, "conv_pool_forward", x.scalar_type());
    gpu::ConvPool arguments = describe(context, x, weight, winners);
    arguments.x = launch(x);
    arguments.weight = launch(weight);
    arguments.bias = launch(bias);
    arguments.y = launch(y);
    arguments.winners = launch(winners);
    launch.run_each(y.numel(), arguments);
    return y;
  }

  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensors saved = saved_tensors(context);
    const auto& [x, weight, winners] = std::tie(saved[0], saved[1], saved[2]);
    const Tensor dy = arriving[0].contiguous(weight.suggest_memory_format());
    gpu::ConvPool arguments = describe(context, x, weight, winners);
    const Tensor dx = context->needs_input_grad(0) ? at::empty_like(x) : Tensor();
    if (dx.defined()) {
      Launch launch(x, "conv_pool_input_gradient", x.scalar_type());
      arguments.weight = launch(weight);
      arguments.winners = launch(winners);
      arguments.dy = launch(dy);
      arguments.dx = launch(dx);
      launch.run_each(dx.numel(), arguments);
    }

    const int64_t count = weight.numel() + weight.size(0);
    const int64_t across = parts_of(count, kImageThreads);
    const int64_t slices =
        std::clamp<int64_t>(6 * limits_of(x).processors / across, 1, dy.size(0) * dy.size(2));
    const Tensor partials = float_buffer(x, {slices, count});
    Launch launch(x, "conv_pool_weight_gradient", x.scalar_type());
    arguments.x = launch(x);
    arguments.winners = launch(winners);
    arguments.dy = launch(dy);
    arguments.partials = launch(partials);
    launch.run({across, slices}, {kImageThreads, 1}, 0, arguments);
    const Tensor totals = sum_partials(partials);
    return {dx, totals.as_strided(weight.sizes(), weight.strides()), totals.slice(0, weight.numel()), {}, {}};
  }
};

bool conv_pool_fits(const Tensor& x, const Tensor& weight, const Tensor& bias, const int64_t& stride,
                    const int64_t& padding) {
  constexpr int64_t kMostWeights = 1 << 15;  // beyond a few channels it could only lose, and slowly
  if (!is_real(x) || !are_images(x) || !are_images(weight) || weight.scalar_type() != torch::kFloat)
    return false;
  const int64_t rows = pooled_size(x.size(2), weight.size(2), stride, padding);
  const int64_t columns = pooled_size(x.size(3), weight.size(3), stride, padding);
  return weight.size(1) == x.size(1) && weight.numel() <= kMostWeights && is_weight(bias, {weight.size(0)}) &&
         rows > 0 && columns > 0 && rows * columns * weight.size(0) <= kMostImageValues;
}

}  // namespace

Implementation gpu_gather_pictures() {
  return on_gpu(gather_pictures, "gather-pictures", gather_batch,
                [](const Tensor& pixels, const Tensor& /*samples*/, const Tensor& /*draws*/,
                   const Augmentation& augmentation, const bool& /*channels_last*/) {
                  return are_images(pixels) && (!augmentation.colours || pixels.size(1) == 3);
                });
}

Implementation gpu_conv_relu_pool() {
  return as_nonsmooth(on_gpu(
      conv_relu_pool, "conv-relu-pool",
      [](const Tensor& x, const Tensor& weight, const Tensor& bias, const int64_t& stride,
         const int64_t& padding) {
        return PooledConvolution::apply(x.to(compute_type(x)), weight, bias, stride, padding);
      },
      conv_pool_fits));
}

}  // namespace bench::ops
