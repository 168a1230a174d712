#include "bench/kernels/sequence.h"
#include "glue.h"

namespace bench::ops {
namespace {

struct CrossEntropy : torch::autograd::Function<CrossEntropy> {
  static Tensor forward(AutogradContext* context, const Tensor& logits, const Tensor& targets) {
    const Tensor normalisers = at::empty({logits.size(0)});
    BENCH_TRACED("cross_entropy_forward");
    const double loss =
        kernels::cross_entropy_forward(torch_pool(), logits.size(0), logits.size(1), floats(logits),
                                       targets.data_ptr<int64_t>(), floats(normalisers));
    context->save_for_backward({logits, targets, normalisers});
    return at::scalar_tensor(loss);
  }

  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const Tensors saved = context->get_saved_variables();
    const Tensor dlogits = at::empty_like(saved[0]);
    BENCH_TRACED("cross_entropy_backward");
    kernels::cross_entropy_backward(torch_pool(), dlogits.size(0), dlogits.size(1), floats(saved[0]),
                                    saved[1].data_ptr<int64_t>(), floats(saved[2]),
                                    gradients[0].item<float>(), floats(dlogits));
    return {dlogits, {}};
  }
};

}  // namespace

Implementation cpu_cross_entropy() {
  return on_cpu(cross_entropy, {"fused-loss"}, [](const Tensor& logits, const Tensor& targets) {
    return CrossEntropy::apply(logits.contiguous(), targets.contiguous());
  });
}

}  // namespace bench::ops
