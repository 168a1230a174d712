#include "mlp_data.h"

namespace bench {

void expect_psnr(Data& data) {
  const torch::Tensor& colours = data.test.targets;
  data.chance = psnr(std::max((colours - colours.mean(0)).square().mean().item<double>(), 1e-3));
  data.learned = data.chance + 1;
}

int64_t samples_for(const Spec& spec, int64_t usual) {
  return std::min(std::max(usual, spec.step_samples()), spec.limit.value_or(INT64_MAX));
}

torch::Tensor grid_points(int64_t rows, int64_t columns) {
  const auto centres = [](int64_t count) { return (torch::arange(count) + 0.5) / count; };
  return torch::cartesian_prod({centres(rows), centres(columns)}).flip(1);
}

}  // namespace bench
