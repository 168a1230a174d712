#include "bench/training/network.h"

#include "backends/cpu/kernels/sequence.h"
#include "bench/ops/ops.h"

namespace bench {

torch::Tensor Network::loss(const torch::Tensor& outputs, const torch::Tensor& targets) const {
  // A GPU's kernel is for rows of many classes.
  const auto run =
      compute.target().host_kernels ? compute.find(ops::cross_entropy, outputs, targets) : nullptr;
  if (run == nullptr) return torch::cross_entropy_loss(outputs, targets);
  const torch::Tensor labels = targets.contiguous();
  const int64_t* first = labels.const_data_ptr<int64_t>();
  return run(outputs, labels) /
         (labels.numel() - std::count(first, first + labels.numel(), kernels::kIgnoredTarget));
}

}  // namespace bench
