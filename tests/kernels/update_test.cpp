#include "backends/cpu/kernels/update.h"

#include "fixture.h"

namespace bench::kernels {
namespace {

class Update : public KernelTest {};

TEST_P(Update, MovesEveryWeightOnceAsThePapersHaveIt) {
  int variant = 0;
  for_each_batch([&](const Pool& pool, int64_t batch) {
    const bool adam = variant % 3 == 0;
    const bool momentum = variant % 3 < 2;
    const UpdateStep step{3, momentum ? 0.9 : 0, 0.95, 0.01, 1.5, /*keeps_gradients=*/variant++ % 2 == 0};
    const std::vector<int64_t> counts = {1, 0, pick(1, 100), 700 * batch + 3, 16, pick(1, 9000)};
    const int64_t total = counts[0] + counts[2] + counts[3] + counts[4] + counts[5];
    Floats weight = normal(total), gradient = normal(total), first = normal(total), second = normal(total, 8);
    Doubles true_weight(weight.begin(), weight.end()), true_gradient(gradient.begin(), gradient.end());
    Doubles true_first(first.begin(), first.end()), true_second(second.begin(), second.end());
    std::vector<Updated> tensors;
    double squares = 0;
    int64_t at = 0;
    for (const int64_t count : counts) {
      const double lr = 0.1 * static_cast<double>(tensors.size() + 1);
      const double decay = tensors.size() % 2 == 0 ? 0 : 0.3;
      tensors.push_back({count, &weight[at], &gradient[at], momentum ? &first[at] : nullptr,
                         adam ? &second[at] : nullptr, lr, decay});
      for (const int64_t end = at + count; at < end; ++at) {
        const double clipped = gradient[at] / step.divisor;
        squares += std::pow(gradient[at], 2);
        if (step.keeps_gradients) true_gradient[at] = clipped;
        double direction = clipped + decay * weight[at];
        if (adam) {
          true_first[at] = 0.9 * first[at] + 0.1 * clipped;
          true_second[at] = 0.95 * second[at] + 0.05 * clipped * clipped;
          direction = decay * weight[at] + true_first[at] / (1 - std::pow(0.9, 3)) /
                                               (std::sqrt(true_second[at] / (1 - std::pow(0.95, 3))) + 0.01);
        } else if (momentum) {
          direction = true_first[at] = 0.9 * first[at] + direction;
        }
        true_weight[at] -= lr * direction;
      }
    }
    EXPECT_NEAR(gradient_norm(pool, tensors) / std::sqrt(squares), 1, 1e-6);
    update(pool, tensors, step);
    EXPECT_LT(error_of(weight, true_weight), 1e-6);
    EXPECT_LT(error_of(gradient, true_gradient), 1e-6);
    EXPECT_LT(error_of(first, true_first), 1e-6);
    EXPECT_LT(error_of(second, true_second), 1e-6);
  });
}

INSTANTIATE_TEST_SUITE_P(Targets, Update, testing::ValuesIn(targets()), target_name);

}  // namespace
}  // namespace bench::kernels
