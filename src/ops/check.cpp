#include "bench/ops/op.h"

namespace bench::ops {
namespace {

/// The outputs, and for each input its gradient or else its value afterwards, in float64 on the CPU.
Tensors results_of(const Trial& trial, bool reference, const torch::TensorOptions& floats) {
  Tensors inputs;
  Tensors results = trial(reference, [&](const Tensor& tensor) {
    if (!tensor.defined()) return tensor;
    const auto options = tensor.is_floating_point() ? floats : floats.dtype(tensor.dtype());
    return inputs.emplace_back(
        tensor.detach().to(options, false, /*copy=*/true).requires_grad_(tensor.requires_grad()));
  });
  Tensor sum = torch::zeros({}, floats);
  for (const Tensor& output : results)
    sum = sum + (output * torch::arange(output.numel()).cos().view(output.sizes()).to(floats)).sum();
  if (sum.requires_grad()) sum.backward();
  for (const Tensor& input : inputs) results.push_back(input.requires_grad() ? input.grad() : input);
  for (Tensor& result : results)
    result = result.defined() ? result.detach().cpu().to(torch::kDouble) : torch::zeros({});
  return results;
}

}  // namespace

Check check(const Implementation& implementation, const Target& target) {
  Check worst{.tolerance = target.autocast ? 4e-2 : 1e-4, .where = implementation.names.at(0)};
  torch::manual_seed(0);
  const std::vector<Trial> trials = implementation.trials();
  TORCH_CHECK(!trials.empty(), "no example of its op fits ", worst.where);
  for (const Trial& trial : trials) {
    const Tensors expected = results_of(trial, true, torch::kDouble);
    const Tensors actual =
        results_of(trial, false, torch::device(target.device).dtype(target.autocast.value_or(torch::kFloat)));
    for (size_t i = 0; i < expected.size(); ++i)
      worst.observe(
          ((actual.at(i) - expected[i]).norm() / expected[i].norm().clamp_min(1e-30)).item<double>(),
          worst.where);
  }
  return worst;
}

}  // namespace bench::ops
