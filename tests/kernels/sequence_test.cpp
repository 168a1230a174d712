#include "backends/cpu/kernels/sequence.h"

#include <numeric>

#include "fixture.h"

namespace bench::kernels {
namespace {

class Sequence : public KernelTest {};

/// The hidden states after the first, in float64.
Doubles exact_lstm(const LstmShape& s, const Doubles& weight, const Doubles& gates, const Floats& hidden,
                   const Floats& cells) {
  const int64_t state = s.batch * s.hidden;
  Doubles h(hidden.begin(), hidden.begin() + state);
  Doubles c(cells.begin(), cells.begin() + state);
  const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
  for (int64_t at = 0; at < s.steps * state; ++at) {
    const int64_t row = at / s.hidden;
    const auto gate = [&](int64_t which) {
      const int64_t unit = which * s.hidden + at % s.hidden;
      double sum = gates[row * 4 * s.hidden + unit];
      for (int64_t k = 0; k < s.hidden; ++k) sum += weight[unit * s.hidden + k] * h[row * s.hidden + k];
      return sum;
    };
    c.push_back(sigmoid(gate(1)) * c[at] + sigmoid(gate(0)) * std::tanh(gate(2)));
    h.push_back(sigmoid(gate(3)) * std::tanh(c.back()));
  }
  return {h.begin() + state, h.end()};
}

TEST_P(Sequence, Lstm) {
  for_each_batch_and_precision([&](const Pool& pool, int64_t batch, ProductType precision) {
    const LstmShape s{pick(1, 4), batch, pick(1, 37), precision};
    const int64_t state = batch * s.hidden;
    Floats weight = normal(4 * s.hidden * s.hidden);
    for (float& value : weight) value /= 4;
    Floats gates = normal(4 * s.steps * state);
    Floats hidden = normal((s.steps + 1) * state);
    Floats cells = normal((s.steps + 1) * state);
    Doubles exact_weight(weight.begin(), weight.end());
    Doubles exact_gates(gates.begin(), gates.end());
    const Floats dy = normal(s.steps * state);
    Floats dgates = unwritten(gates.size());
    Floats dweight = unwritten(weight.size());
    lstm_forward(pool, s, weight.data(), gates.data(), hidden.data(), cells.data());
    lstm_backward(pool, s, weight.data(), gates.data(), hidden.data(), cells.data(), dy.data(), dgates.data(),
                  dweight.data());
    const Doubles y = exact_lstm(s, exact_weight, exact_gates, hidden, cells);
    expect_close({hidden.begin() + state, hidden.end()}, y, precision, 2e-5);

    // Gradients against finite differences, at some of the paths.
    for (auto [values, gradient] : {std::pair(&exact_weight, &dweight), {&exact_gates, &dgates}}) {
      for (int i = 0; i < 6; ++i) {
        const int64_t at = pick(0, std::ssize(*values) - 1);
        (*values)[at] += 1e-7;
        const Doubles moved = exact_lstm(s, exact_weight, exact_gates, hidden, cells);
        (*values)[at] -= 1e-7;
        double slope = 0;
        for (size_t k = 0; k < y.size(); ++k) slope += dy[k] * (moved[k] - y[k]) / 1e-7;
        EXPECT_NEAR((*gradient)[at], slope,
                    (precision == ProductType::fp32 ? 2e-5 : 3e-2) * (1 + std::abs(slope)));
      }
      EXPECT_TRUE(std::ranges::none_of(*gradient, [](float value) { return std::isnan(value); }));
    }
  });
}

TEST_P(Sequence, CrossEntropy) {
  for_each_batch([&](const Pool& pool, int64_t rows) {
    const int64_t classes = pick(2, 300);
    const Floats logits = normal(rows * classes, 100);  // whose exponentials would overflow
    std::vector<int64_t> targets(rows);
    double loss = 0;
    Doubles expected;
    for (int64_t row = 0; row < rows; ++row) {
      targets[row] = pick(0, classes - 1);
      double sum = 0;
      for (int64_t i = 0; i < classes; ++i) sum += std::exp(double{logits[row * classes + i]});
      loss += std::log(sum) - logits[row * classes + targets[row]];
      for (int64_t i = 0; i < classes; ++i)
        expected.push_back(0.5 *
                           (std::exp(double{logits[row * classes + i]}) / sum - (i == targets[row] ? 1 : 0)));
    }
    Floats normalisers(rows);
    Floats gradient = unwritten(logits.size());
    EXPECT_NEAR(
        cross_entropy_forward(pool, rows, classes, logits.data(), targets.data(), normalisers.data()) / loss,
        1, 1e-5);
    cross_entropy_backward(pool, rows, classes, logits.data(), targets.data(), normalisers.data(), 0.5,
                           gradient.data());
    EXPECT_LT(error_of(gradient, expected), 5e-5);
  });
}

TEST_P(Sequence, CrossEntropyPassesOverAnIgnoredTargetAndIsNanForOneOutOfRange) {
  const Pool pool = threads(1);
  const Floats logits = {1, 2, 3, 3};
  Floats normalisers(2);
  Floats gradient = unwritten(4);
  std::array<int64_t, 2> targets = {kIgnoredTarget, 1};
  EXPECT_NEAR(cross_entropy_forward(pool, 2, 2, logits.data(), targets.data(), normalisers.data()),
              std::log(2), 1e-6);
  cross_entropy_backward(pool, 2, 2, logits.data(), targets.data(), normalisers.data(), 1, gradient.data());
  EXPECT_LT(error_of(gradient, std::vector<double>{0, 0, 0.5, -0.5}), 1e-6);
  targets[0] = 2;
  EXPECT_TRUE(
      std::isnan(cross_entropy_forward(pool, 2, 2, logits.data(), targets.data(), normalisers.data())));
}

TEST_P(Sequence, LinearCrossEntropy) {
  for_each_batch_and_precision([&](const Pool& pool, int64_t rows, ProductType precision) {
    const LinearShape s{rows, pick(4, 20), pick(30, 300), Nonlinearity::none, precision};
    const Floats x = normal_in(precision, rows * s.in);
    const Floats weight = normal_in(precision, s.out * s.in);
    std::vector<int64_t> targets(rows, kIgnoredTarget);
    double loss = 0;
    Doubles true_dx(x.size());
    Doubles true_dweight(weight.size());
    for (int64_t row = 0; row < rows; ++row) {
      if (row % 5 == 4) continue;
      targets[row] = pick(0, s.out - 1);
      Doubles terms(s.out);
      for (int64_t at = 0; at < s.out * s.in; ++at)
        terms[at / s.in] += double{weight[at]} * x[row * s.in + at % s.in];
      for (double& term : terms) term = std::exp(term);
      const double sum = std::accumulate(terms.begin(), terms.end(), 0.0);
      loss -= std::log(terms[targets[row]] / sum);
      for (int64_t at = 0; at < s.out * s.in; ++at) {
        const double gradient = terms[at / s.in] / sum - (at / s.in == targets[row] ? 1 : 0);
        true_dx[row * s.in + at % s.in] += gradient * weight[at];
        true_dweight[at] += gradient * x[row * s.in + at % s.in];
      }
    }
    Floats dx = unwritten(x.size());
    Floats dweight = unwritten(weight.size());
    const auto run = [&](float* for_x, float* for_weight) {
      return linear_cross_entropy(pool, s, pick(1, rows), x.data(), weight.data(), targets.data(), for_x,
                                  for_weight);
    };
    EXPECT_NEAR(run(nullptr, nullptr) / loss, 1, 1e-5);
    EXPECT_NEAR(run(dx.data(), dweight.data()) / loss, 1, 1e-5);
    expect_close(dx, true_dx, precision, 5e-5);
    expect_close(dweight, true_dweight, precision, 5e-5);
    targets[0] = s.out;
    EXPECT_TRUE(std::isnan(run(dx.data(), dweight.data())));
  });
}

INSTANTIATE_TEST_SUITE_P(Targets, Sequence, testing::ValuesIn(targets()), target_name);

}  // namespace
}  // namespace bench::kernels
