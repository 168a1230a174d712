#include <torch/csrc/autograd/graph_task.h>

#include "fp8_casts.h"
#include "products.h"

namespace bench::ops {
namespace {

/// Of the gate and the other, or of one tensor that has them side by side in each row.
struct GatedProduct : torch::autograd::Function<GatedProduct> {
  static std::pair<void*, void*> halves(Launch& launch, torch::TensorList tensors) {
    char* first = launch(tensors[0]);
    return {first, tensors.size() > 1 ? launch(tensors[1]).value
                                      : first + tensors[0].size(-1) / 2 * tensors[0].itemsize()};
  }

  static void run(Launch& launch, torch::TensorList inputs, const Tensor& output, gpu::Swiglu arguments) {
    const int64_t columns = inputs.size() > 1 ? output.numel() : output.size(-1);
    arguments.shape = {output.numel() / columns, columns};
    arguments.pitch = 2 * columns;
    std::tie(arguments.gate, arguments.up) = halves(launch, inputs);
    const int64_t packs = arguments.shape.rows * parts_of(columns, gpu::kPack);
    if (packs > INT32_MAX) throw Unsuited("it takes fewer than 2^34 values");
    launch.run_each(packs, arguments);
  }

  static Tensor forward(AutogradContext* context, at::TensorList inputs, bool for_fp8) {
    std::vector<int64_t> shape = inputs[0].sizes().vec();
    if (inputs.size() == 1) shape.back() /= 2;
    Tensor y = inputs[0].new_empty(shape);
    Launch launch(y, "swiglu_forward", y.scalar_type());
    run(launch, inputs, y, {.y = launch(y), .amax = launch(amax_for(y, for_fp8))});
    context->saved_data["fp8"] = for_fp8;
    context->save_for_backward(inputs.vec());
    return y;
  }

  static Tensors backward(AutogradContext* context, const Tensors& arriving) {
    const Tensors inputs = saved_tensors(context);
    const Tensor dy = arriving[0].contiguous();
    Tensors gradients;
    // Nothing else has the joined one, so its gradient can take its place.
    const bool in_place = inputs.size() == 1 && !torch::autograd::get_current_graph_task_keep_graph();
    for (const Tensor& input : inputs) gradients.push_back(in_place ? input.data() : at::empty_like(input));
    Launch launch(dy, "swiglu_backward", dy.scalar_type());
    gpu::Swiglu arguments{.amax = launch(amax_for(gradients[0], context->saved_data["fp8"].toBool())),
                          .dy = launch(dy)};
    std::tie(arguments.dgate, arguments.dup) = halves(launch, gradients);
    run(launch, inputs, dy, arguments);
    gradients.emplace_back();
    return gradients;
  }
};

}  // namespace

Implementation gpu_swiglu() {
  return on_gpu(
      swiglu, "swiglu",
      [](const Tensor& gate, const Tensor& up) {
        return GatedProduct::apply(at::TensorList({gate.contiguous(), up.contiguous()}), /*for_fp8=*/false);
      },
      [](const Tensor& gate, const Tensor& up) {
        return is_real(gate) && gate.sizes() == up.sizes() && gate.dtype() == up.dtype();
      });
}

Implementation gpu_linear_swiglu() {
  return as_layer(on_gpu(
      linear_swiglu, "linear-swiglu",
      [](const Tensor& x, const LinearParts& gate, const LinearParts& up) {
        return GatedProduct::apply(at::TensorList(product(x, {gate, up})), gate.fp8);
      },
      [](const Tensor& x, const LinearParts& gate, const LinearParts& up) {
        return is_product(x, {gate, up}) && gate.weight.sizes() == up.weight.sizes();
      }));
}

}  // namespace bench::ops
