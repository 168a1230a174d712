#include "launch.h"

namespace bench::ops {
namespace {

struct MaxPool : torch::autograd::Function<MaxPool> {
  static Tensor forward(AutogradContext* context, const Tensor& x) {
    Tensor y = at::empty({x.size(0), x.size(1), parts_of(x.size(2), 2), parts_of(x.size(3), 2)}, x.options(),
                         kChannelsLast);
    const Tensor winners = x.new_empty({y.numel() / y.size(1), parts_of(y.size(1), gpu::kPack)}, torch::kInt);
    Launch launch(x, "max_pool_forward", x.scalar_type());
    launch.run_each(winners.numel(),
                    gpu::MaxPool{images_of(x), images_of(y), launch(x), launch(y), launch(winners)});
    context->save_for_backward({winners});
    context->saved_data["sizes"] = x.sizes();
    return y;
  }

  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensor winners = saved_tensors(context)[0];
    const Tensor dy = arriving[0].contiguous(kChannelsLast);
    const Tensor dx = at::empty(context->saved_data["sizes"].toIntVector(), dy.options(), kChannelsLast);
    Launch launch(dy, "max_pool_backward", dy.scalar_type());
    launch.run_each(winners.numel(), gpu::MaxPool{.input = images_of(dx),
                                                  .output = images_of(dy),
                                                  .winners = launch(winners),
                                                  .dy = launch(dy),
                                                  .dx = launch(dx)});
    return {dx};
  }
};

bool max_pool_fits(const Tensor& x) {
  return is_real(x) && x.dim() == 4 && x.is_contiguous(kChannelsLast) &&
         x.numel() / x.size(1) * parts_of(x.size(1), gpu::kPack) <= INT32_MAX;
}

}  // namespace

Implementation gpu_max_pool() {
  return on_gpu(max_pool_3x3, "max-pool", [](const Tensor& x) { return MaxPool::apply(x); }, max_pool_fits);
}

}  // namespace bench::ops
