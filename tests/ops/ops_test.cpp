#include "bench/ops/ops.h"
#include "support/runs.h"

namespace bench::ops {
namespace {

TEST(Ops, EveryImplementationAgreesWithItsReference) {
  const std::unique_ptr<Device> accelerator = open_accelerator(OwnKernels::yes);
  for (const Implementation& one : implementations()) {
    int targets = 0;
    for (const torch::Device device : {torch::Device(torch::kCPU), accelerator->handle()}) {
      for (const auto type :
           std::vector<std::optional<torch::ScalarType>>{{}, torch::kBFloat16, torch::kHalf}) {
        const Target target{device, type, device.is_cpu(), !device.is_cpu()};
        if (!one.runs_on(target)) continue;
        const Check result = check(one, target);
        EXPECT_TRUE(result.holds()) << result.where << " is off by " << result.error;
        EXPECT_GT(result.error, 0) << result.where << " cannot equal float64";
        ++targets;
      }
    }
    EXPECT_GT(targets, 0) << one.names[0];
  }
}

bool anywhere(const Target& /*target*/) { return true; }

TEST(Ops, TheCheckSeesOutputsGradientsAndChangedInputs) {
  const auto holds = [](const auto& op, auto run) {
    return check(implement(op, {"planted"}, anywhere, run), {}).holds();
  };
  EXPECT_TRUE(holds(linear, linear.reference));
  EXPECT_FALSE(holds(linear, [](const auto&... inputs) { return linear.reference(inputs...) + 1e-3; }));
  EXPECT_FALSE(holds(linear, [](const Tensor& x, const Tensor& weight, const Tensor& bias) {
    return linear.reference(x, weight, bias.detach());
  }));
  EXPECT_FALSE(holds(batch_norm, [](const Tensor& x, const Tensors& state, const Tensor& shortcut,
                                    const NormOptions& options) {
    return batch_norm.reference(x, state, shortcut,
                                {options.training, /*momentum=*/0.5, options.epsilon, options.relu});
  }));
}

TEST(Ops, ASelectionKeepsToItsTargetAndKnowsWhatRan) {
  const auto [x, weight, bias] = linear.examples()[0];
  const Selection tuned(Target{});
  EXPECT_EQ(Selection().find(linear, x, weight, bias), nullptr);
  EXPECT_EQ(Selection({.autocast = torch::kBFloat16}).find(linear, x, weight, bias), nullptr);
  EXPECT_EQ(tuned.find(linear, x, weight, {}), nullptr);
  EXPECT_TRUE(tuned.used().empty());
  EXPECT_TRUE(Selection(tuned)(linear, x, weight, bias).allclose(torch::linear(x, weight, bias), 1e-4, 1e-5));
  ASSERT_EQ(tuned.used().size(), 1U);
  EXPECT_EQ((*tuned.used().begin())->names[0], "linear");
}

}  // namespace

}  // namespace bench::ops
