#include "backends/cpu/kernels/mlp.h"

#include <numbers>
#include <numeric>

#include "backends/cpu/kernels/encodings.h"
#include "fixture.h"

namespace bench::kernels {
namespace {

/// An MLP and its mean squared error, a sample at a time in float64.
struct Exact {
  Doubles y, dx;
  std::vector<Doubles> dweights;
  Floats dy;
  double loss = 0;
  double closest_call = INFINITY;  // the nearest that a hidden sum came to 0

  Exact(const Mlp& mlp, const Floats& x, const Floats& targets) {
    for (size_t i = 0; i < mlp.weights.size(); ++i) dweights.emplace_back(mlp.widths[i] * mlp.widths[i + 1]);
    for (int64_t row = 0; row < mlp.batch; ++row) {
      const std::vector<Doubles> values =
          forward(mlp, {x.begin() + row * mlp.widths[0], x.begin() + (row + 1) * mlp.widths[0]});
      Doubles gradient;
      for (const double output : values.back()) {
        const double error = output - targets[y.size()];
        y.push_back(output);
        loss += error * error / static_cast<double>(targets.size());
        dy.push_back(
            static_cast<float>(gradient.emplace_back(2 * error / static_cast<double>(targets.size()))));
      }
      backward(mlp, values, gradient);
    }
  }

  std::vector<Doubles> forward(const Mlp& mlp, const Doubles& input) {
    std::vector<Doubles> values = {input};
    for (size_t i = 0; i < mlp.weights.size(); ++i) {
      values.emplace_back(mlp.widths[i + 1]);
      const float* weight = mlp.weights[i];
      for (double& sum : values[i + 1]) {
        for (const double value : values[i]) sum += *weight++ * value;
        if (i + 1 == mlp.weights.size()) continue;
        if (sum != 0) closest_call = std::min(closest_call, std::abs(sum));
        if (mlp.activation == Activation::relu) sum = std::max(sum, 0.0);
        if (mlp.activation == Activation::sigmoid) sum = 1 / (1 + std::exp(-sum));
        if (mlp.activation == Activation::tanh) sum = std::tanh(sum);
      }
    }
    return values;
  }

  void backward(const Mlp& mlp, const std::vector<Doubles>& values, Doubles gradient) {
    for (size_t i = mlp.weights.size(); i-- > 0;) {
      Doubles before(values[i].size());
      for (size_t at = 0; at < dweights[i].size(); ++at) {
        dweights[i][at] += gradient[at / before.size()] * values[i][at % before.size()];
        before[at % before.size()] += gradient[at / before.size()] * mlp.weights[i][at];
      }
      for (size_t k = 0; i > 0 && k < before.size(); ++k) {
        const double value = values[i][k];
        if (mlp.activation == Activation::relu) before[k] *= value > 0 ? 1 : 0;
        if (mlp.activation == Activation::sigmoid) before[k] *= value * (1 - value);
        if (mlp.activation == Activation::tanh) before[k] *= 1 - value * value;
      }
      gradient = before;
    }
    dx.insert(dx.end(), gradient.begin(), gradient.end());
  }
};

class FusedMlp : public KernelTest {
 protected:
  void check(const Pool& pool, Mlp mlp) {
    std::vector<Floats> weights;
    for (size_t i = 0; i + 1 < mlp.widths.size(); ++i) {
      for (float& value : weights.emplace_back(normal(mlp.widths[i] * mlp.widths[i + 1])))
        value /= std::sqrt(static_cast<float>(mlp.widths[i]));
      mlp.weights.push_back(weights.back().data());
    }
    const Floats targets = normal(mlp.batch * mlp.widths.back(), 4);
    Floats x = normal(mlp.batch * mlp.widths[0], 1);
    Exact exact(mlp, x, targets);
    while (mlp.activation == Activation::relu &&
           exact.closest_call < 1e-6) {  // rounding could flip that ReLU
      x = normal(std::ssize(x), 1);
      exact = Exact(mlp, x, targets);
    }

    Floats kept =
        unwritten(mlp.batch * std::accumulate(mlp.widths.begin() + 1, mlp.widths.end() - 1, int64_t{0}));
    for (const auto& [regress, keeps] : {std::pair(false, false), {false, true}, {true, false}}) {
      mlp.kept = keeps ? kept.data() : nullptr;
      Floats y = unwritten(targets.size());
      Floats dx = unwritten(x.size());
      std::vector<Floats> dweights;
      MlpGradients gradients{dx.data()};
      for (const Floats& weight : weights)
        gradients.weights.push_back(dweights.emplace_back(unwritten(weight.size())).data());
      if (regress) {
        EXPECT_NEAR(mlp_regress(pool, mlp, x.data(), targets.data(), y.data(), gradients) / exact.loss, 1,
                    mlp.precision == ProductType::fp32 ? 1e-5 : 5e-3);
      } else {
        mlp_forward(pool, mlp, x.data(), y.data());
        mlp_backward(pool, mlp, x.data(), exact.dy.data(), gradients);
      }
      expect_close(y, exact.y, mlp.precision, 1e-4);
      expect_close(dx, exact.dx, mlp.precision, 1e-4);
      for (size_t i = 0; i < weights.size(); ++i)
        expect_close(dweights[i], exact.dweights[i], mlp.precision, 1e-4);
    }
  }
};

TEST_P(FusedMlp, MatchesFloat64OverTheWholeGrid) {
  const Pool pool = threads(3);
  for (const int64_t width : {16, 32, 64, 128}) {
    for (const auto& [in, out] :
         {std::pair<int64_t, int64_t>(1, 1), {1, width}, {width, 1}, {width, width}}) {
      for (const int64_t depth : {1, 2, 4}) {
        for (const Activation activation :
             {Activation::relu, Activation::linear, Activation::sigmoid, Activation::tanh}) {
          SCOPED_TRACE(testing::Message() << in << " > " << depth << " x " << width << " > " << out << ", "
                                          << static_cast<int>(activation));
          std::vector<int64_t> widths(depth + 2, width);
          widths.front() = in;
          widths.back() = out;
          check(pool, {width <= 32 ? 129 : 55, widths, {}, activation});
        }
      }
    }
  }
}

// Without ReLU, which rounding would flip.
TEST_P(FusedMlp, MultipliesInBf16) {
  for_each_batch_and_precision([&](const Pool& pool, int64_t batch, ProductType precision) {
    const Activation activation =
        std::array{Activation::linear, Activation::sigmoid, Activation::tanh}[pick(0, 2)];
    check(pool, {batch, {pick(2, 40), pick(8, 90), 16 * pick(1, 4), pick(2, 20)}, {}, activation, precision});
  });
}

TEST_P(FusedMlp, TakesAnyWidthsAndBatch) {
  for_each_batch([&](const Pool& pool, int64_t batch) {
    check(pool, {batch,
                 {pick(2, 40), pick(8, 70), pick(8, 70), pick(2, 20)},
                 {},
                 static_cast<Activation>(pick(0, 3))});
  });
}

/// By the chain rule. `arrays` are x, with four rows for a sample, and then the weights.
Doubles with_laplacian(const Mlp& mlp, const std::vector<Doubles>& arrays) {
  Doubles rows = arrays[0];
  for (size_t i = 1; i < arrays.size(); ++i) {
    const int64_t in = mlp.widths[i - 1], out = mlp.widths[i];
    Doubles z(mlp.batch * out);
    for (int64_t at = 0; at < std::ssize(z); ++at) {
      for (int64_t k = 0; k < in; ++k) z[at] += rows[at / out * in + k] * arrays[i][at % out * in + k];
    }
    rows = z;
    for (int64_t at = 0; i + 1 < arrays.size() && at < std::ssize(z); ++at) {
      if (at / out % 4 > 0) continue;
      const double k = mlp.activation == Activation::tanh ? 1 : 0.5;  // the sigmoid is (1 + tanh(z / 2)) / 2
      const double t = std::tanh(k * z[at]);
      const double slope = k * k * (1 - t * t);
      rows[at] = k * t + 1 - k;
      for (int64_t row = 1; row < 4; ++row) rows[at + row * out] *= slope;
      rows[at + 3 * out] -= 2 * k * t * slope * (std::pow(z[at + out], 2) + std::pow(z[at + 2 * out], 2));
    }
  }
  return rows;
}

TEST_P(FusedMlp, CarriesALaplacianWhoseGradientsAreItsCentralDifferences) {
  for (const Activation activation : {Activation::sigmoid, Activation::tanh}) {
    Mlp mlp{100, {3, 19, 5, 2}, {}, activation, ProductType::fp32, /*laplacian=*/true};
    const std::vector<Floats> given = {normal(300), normal(57), normal(95), normal(10)};
    mlp.weights = {given[1].data(), given[2].data(), given[3].data()};
    std::vector<Doubles> arrays;
    std::vector<Floats> found;
    for (const Floats& one : given) {
      arrays.emplace_back(one.begin(), one.end());
      found.push_back(unwritten(one.size()));
    }
    const Floats dy = normal(200);
    Floats y = unwritten(200);
    mlp_forward(threads(2), mlp, given[0].data(), y.data());
    mlp_backward(threads(2), mlp, given[0].data(), dy.data(),
                 {found[0].data(), {found[1].data(), found[2].data(), found[3].data()}});
    EXPECT_LT(error_of(y, with_laplacian(mlp, arrays)), 1e-5);
    for (size_t i = 0; i < arrays.size(); ++i) {
      Doubles differences;
      for (double& value : arrays[i]) {
        const auto loss_at = [&, own = value](double step) {
          value = own + step;
          const Doubles outputs = with_laplacian(mlp, arrays);
          value = own;
          return std::inner_product(outputs.begin(), outputs.end(), dy.begin(), 0.0);
        };
        differences.push_back((loss_at(1e-6) - loss_at(-1e-6)) / 2e-6);
      }
      EXPECT_LT(error_of(found[i], differences), 1e-4) << i;
    }
  }
}

TEST_P(FusedMlp, HashGridInterpolatesAndItsGradientIsTheTranspose) {
  for_each_batch([&](const Pool& pool, int64_t batch) {
    const std::array<int64_t, 3> cells = {2, 7, 100};
    const std::array<int64_t, 3> factors = {4, 8, 2654435761};
    const HashGrid grid{batch, 3, 64, cells.data(), factors.data()};
    const Floats table = normal(3 * 64 * 2);
    const Floats dy = normal(batch * 6);
    Floats points(2 * batch);
    std::ranges::generate(points, [&] { return static_cast<float>(pick(0, 1024)) / 1024; });
    Doubles y(dy.size());
    Doubles dtable(table.size());
    for (int64_t at = 0; at < batch * 6; ++at) {
      const int64_t level = at / 2 % 3;
      const double across = points[at / 6 * 2] * static_cast<double>(cells.at(level));
      const double down = points[at / 6 * 2 + 1] * static_cast<double>(cells.at(level));
      for (const double column : {std::floor(across), std::floor(across) + 1}) {
        for (const double row : {std::floor(down), std::floor(down) + 1}) {
          const int64_t entry =
              2 * (64 * level + (std::llround(column) ^ (std::llround(row) * factors.at(level))) % 64) +
              at % 2;
          const double weight = (1 - std::abs(across - column)) * (1 - std::abs(down - row));
          y[at] += weight * table[entry];
          dtable[entry] += weight * dy[at];
        }
      }
    }
    Floats output = unwritten(y.size());
    Floats gradient = unwritten(table.size());
    hash_grid_forward(pool, grid, points.data(), table.data(), output.data());
    hash_grid_backward(pool, grid, points.data(), dy.data(), gradient.data());
    EXPECT_LT(error_of(output, y), 1e-6);
    EXPECT_LT(error_of(gradient, dtable), 1e-5);
  });
}

TEST_P(FusedMlp, SinusoidsAreThoseOfEachAngle) {
  for_each_batch([&](const Pool& pool, int64_t few) {
    const Floats frequencies = {1, 2, 4, 8, 16, 512};
    const Sinusoids shape{19 * few, pick(1, 4), std::span(frequencies).first(pick(1, 6))};
    const Floats points = normal(shape.batch * shape.coordinates);
    Doubles expected;
    for (int64_t row = 0; row < shape.batch; ++row) {
      for (const double phase : {0.0, std::numbers::pi / 2}) {
        for (const double coordinate :
             std::span(points).subspan(row * shape.coordinates, shape.coordinates)) {
          for (const double frequency : shape.frequencies)
            expected.push_back(std::sin(coordinate * frequency + phase));
        }
      }
      expected.insert(expected.end(), 2, 1.0);
    }
    Floats y = unwritten(expected.size());
    sinusoids(pool, shape, points.data(), y.data());
    EXPECT_LT(error_of(y, expected), 1e-6);
  });
}

TEST_P(FusedMlp, KeepsNan) {
  const Floats ones(4, 1);
  const float x = NAN;
  for (const Activation activation : {Activation::relu, Activation::sigmoid, Activation::tanh}) {
    float y = 0;
    mlp_forward({}, {1, {1, 4, 1}, {ones.data(), ones.data()}, activation}, &x, &y);
    EXPECT_TRUE(std::isnan(y));
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, FusedMlp, testing::ValuesIn(targets()), target_name);

}  // namespace
}  // namespace bench::kernels
