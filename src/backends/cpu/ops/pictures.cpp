#include <span>

#include "glue.h"

namespace bench::ops {
namespace {

torch::MemoryFormat layout_for(bool channels_last) {
  return channels_last ? torch::MemoryFormat::ChannelsLast : torch::MemoryFormat::Contiguous;
}

Tensor gather_and_scale(const Tensor& pixels, const Tensor& samples, const Tensor& /*draws*/,
                        const Augmentation& /*augmentation*/, const bool& channels_last) {
  Tensor batch = at::empty({samples.numel(), pixels.size(1), pixels.size(2), pixels.size(3)}, torch::kFloat,
                           layout_for(channels_last));
  BENCH_TRACED("gather_pictures");
  const int64_t* rows = samples.const_data_ptr<int64_t>();
  const int64_t count = pixels.size(0);
  for (const int64_t row : std::span(rows, samples.numel()))
    TORCH_CHECK_INDEX(row >= 0 && row < count, "there is no picture ", row);
  kernels::gather_and_scale(torch_pool(), samples.numel(), pixels.numel() / count,
                            pixels.const_data_ptr<uint8_t>(), rows, floats(batch));
  return batch;
}

bool is_only_scaled(const Tensor& pixels, const Tensor& samples, const Tensor& /*draws*/,
                    const Augmentation& augmentation, const bool& channels_last) {
  return augmentation.padding == 0 && !augmentation.colours && samples.defined() && samples.is_contiguous() &&
         pixels.numel() > 0 && pixels.is_contiguous(layout_for(channels_last));
}

struct FlattenChannelsLast : torch::autograd::Function<FlattenChannelsLast> {
  static Tensor forward(AutogradContext* context, const Tensor& x) {
    const int64_t pixels = x.size(2) * x.size(3);
    Tensor y = at::empty({x.size(0), x.size(1) * pixels});
    BENCH_TRACED("flatten_forward");
    kernels::transpose_each(torch_pool(), x.size(0), pixels, x.size(1), floats(x), floats(y));
    context->saved_data["sizes"] = x.sizes();
    return y;
  }
  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const at::DimVector sizes = context->saved_data["sizes"].toDimVector();
    if (torch::GradMode::is_enabled()) return {gradients[0].reshape(sizes)};
    const Tensor dx = at::empty(sizes, torch::kFloat, torch::MemoryFormat::ChannelsLast);
    BENCH_TRACED("flatten_backward");
    kernels::transpose_each(torch_pool(), sizes[0], sizes[1], sizes[2] * sizes[3],
                            floats(dense(gradients[0])), floats(dx));
    return {dx};
  }
};

}  // namespace

Implementation cpu_flatten() {
  Implementation one = on_cpu(
      flatten_pictures, {"flatten"}, [](const Tensor& x) { return FlattenChannelsLast::apply(x); },
      [](const Tensor& x) {
        return is_float32(x) && !x.is_contiguous() && x.is_contiguous(torch::MemoryFormat::ChannelsLast);
      });
  one.once_differentiable = false;
  return one;
}

Implementation cpu_gather_pictures() {
  return without_gradients(on_cpu(gather_pictures, {"gather-pictures"}, gather_and_scale, is_only_scaled));
}

}  // namespace bench::ops
