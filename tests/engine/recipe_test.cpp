#include "bench/measure/loop.h"
#include "support/runs.h"
#include "training/engine/engine.h"

namespace bench {
namespace {

/// Each weight's gradient is 1, so with no momentum its path is the sum of its learning rates.
struct Slope : Network {
  torch::Tensor forward(torch::Tensor inputs) override { return inputs + matrix.sum() + bias.sum(); }
  torch::Tensor loss(const torch::Tensor& outputs, const torch::Tensor& /*targets*/) const override {
    return outputs.mean();
  }

  torch::Tensor matrix = register_parameter("matrix", torch::ones({1, 1}));
  torch::Tensor bias = register_parameter("bias", torch::ones({1}));
};

/// The matrix and the bias after six steps, in epochs of four, for each optimizer that there is.
void expect_weights(const Recipe& recipe, const std::string& optimizer, double matrix, double bias) {
  for (const bool accelerated : {false, true}) {
    for (const char* engine_name : {"eager", "tuned"}) {
      const std::unique_ptr<Device> device = accelerated ? open_accelerator() : std::make_unique<Device>();
      Result result{.spec = {.engine = engine_name,
                             .optimizer = optimizer,
                             .lr = 0.1,
                             .batch_size = 2,
                             .t_max = 1'000'000,
                             .steps = 6,
                             .warmup = 1}};
      const Data data{.train = {torch::zeros({8, 1}), torch::zeros({8}, torch::kLong)}};
      Slope network;
      Group alone;
      Monitor monitor;
      Observer nobody;
      Engine engine(network, data, result.spec, *device, alone, {&recipe});
      const std::unique_ptr<Timeline> timeline = device->make_timeline();
      warm_up(engine, {*timeline, monitor, nobody, alone}, result);
      run_epochs(engine, {*timeline, monitor, nobody, alone}, result);
      EXPECT_NEAR(network.matrix.item<double>(), matrix, 1e-5) << engine_name << accelerated;
      EXPECT_NEAR(network.bias.item<double>(), bias, 1e-5) << engine_name << accelerated;
    }
  }
}

TEST(AcceleratorRecipe, AGroupHasItsOwnRateAndDecay) {
  const auto vectors = [](const std::string& /*name*/, int64_t dimensions) { return dimensions == 1; };
  const Recipe recipe{.momentum = 0, .weight_decay = 0.5, .adamw_decay = 0.25, .groups = {{vectors, 2, 0}}};
  expect_weights(recipe, "sgd", 3 * std::pow(0.95, 6) - 2, 1 - 6 * 0.2);
  expect_weights(recipe, "adam", 1 - 6 * 0.1, 1 - 6 * 0.2);
  expect_weights(recipe, "adamw", 5 * std::pow(0.975, 6) - 4, 1 - 6 * 0.2);
}

TEST(AcceleratorRecipe, AScheduleByStepAdvancesAcrossEpochsAndReplays) {
  const Recipe recipe{.momentum = 0, .weight_decay = 0, .by_step = {{3, 0.2}}};
  // A third, two thirds and all; then from all towards a fifth, by the cosine at 0, 60 and 120 degrees.
  const double moved = 0.1 * (2 + 1 + 0.8 + 0.4);
  expect_weights(recipe, "sgd", 1 - moved, 1 - moved);
}

}  // namespace

}  // namespace bench
