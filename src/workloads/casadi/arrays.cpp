// What a method reads and writes, and how far that is from CasADi's own values.
#include "bench/base/ranges.h"
#include "methods.h"

namespace bench::function {
namespace {

using torch::Tensor;

/// Array `index` of each instance, as a row.
Tensor stacked(const std::vector<Instance>& instances, size_t index) {
  auto rows =
      mapped(instances, [&](const Instance& values) { return torch::tensor(values[index], torch::kDouble); });
  return torch::stack(rows);
}

}  // namespace

Arrays arrays_for(const kernels::Algorithm& algorithm, const std::vector<Instance>& samples, int64_t batch,
                  torch::Device device) {
  constexpr double kUnwritten = -1.234e300;
  Arrays arrays{.batch = batch};
  const Tensor picks = (torch::arange(batch) % std::ssize(samples)).to(device);
  for (size_t i = 0; i < algorithm.inputs.size(); ++i)
    arrays.inputs.push_back(stacked(samples, i).to(device).index_select(0, picks));
  for (const int64_t values : algorithm.outputs)
    arrays.outputs.push_back(
        torch::full({batch, values}, kUnwritten, torch::dtype(torch::kDouble).device(device)));
  return arrays;
}

double worst_error(const Arrays& arrays, const std::vector<Instance>& expected) {
  double worst = 0;
  for (size_t index = 0; index < arrays.outputs.size(); ++index) {
    const Tensor host = arrays.outputs[index].cpu();
    const double* actual = host.data_ptr<double>();
    for (int64_t instance = 0; instance < arrays.batch; ++instance) {
      for (const double wanted : expected[instance % expected.size()][index]) {
        const double value = *actual++;
        if (value == wanted || (std::isnan(value) && std::isnan(wanted))) continue;
        const double error = std::abs(value - wanted) / std::max(1.0, std::abs(wanted));
        worst = std::isnan(error) ? INFINITY : std::max(worst, error);
      }
    }
  }
  return worst;
}

}  // namespace bench::function
