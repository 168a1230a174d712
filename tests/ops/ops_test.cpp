#include "bench/ops/ops.h"

#include <c10/util/ScopeExit.h>
#include <hwy/targets.h>

#include <bit>

#include "ops/torch_settings.h"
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
        Target target{device, type, device.is_cpu(), !device.is_cpu()};
        target.fp8 = !one.runs_on(target) && type == torch::kBFloat16;
        if (!one.runs_on(target)) continue;
        const Check result = check(one, target);
        EXPECT_TRUE(result.holds()) << result.where << " is off by " << result.error;
        // The same division of bytes, a copy, no dropout, and choices whose few gradients float32 adds
        // without rounding.
        const bool exact =
            device.is_cpu() ? one.op == &gather_pictures || one.op == &flatten_pictures || one.op == &drop_out
                            : one.op == &embedding || (one.op == &max_pool_3x3 && !type);
        EXPECT_EQ(result.error == 0, exact) << result.where << " cannot equal float64";
        ++targets;
      }
    }
    EXPECT_GT(targets, 0) << one.names[0];
  }
}

TEST(Ops, TheCpusAgreeOnEachInstructionSet) {
  const auto restore = c10::make_scope_exit([] { hwy::SetSupportedTargetsForTest(0); });
  const int64_t own = hwy::SupportedTargets();
  std::set<std::string> sets;
  for (const int64_t set : {HWY_AVX2, HWY_AVX3, HWY_NEON}) {
    if ((own & set) == 0) continue;
    hwy::SetSupportedTargetsForTest(set);
    sets.insert(kernels::simd_target());
    for (const Implementation& one : implementations()) {
      for (const Target& target : {Target(), Target{.autocast = torch::kBFloat16}}) {
        const Check result = one.runs_on(target) ? check(one, target) : Check{.tolerance = 1};
        EXPECT_TRUE(result.holds()) << result.where << " is off by " << result.error << " on "
                                    << kernels::simd_target();
      }
    }
  }
  EXPECT_EQ(std::ssize(sets), std::popcount(static_cast<uint64_t>(own & (HWY_AVX2 | HWY_AVX3 | HWY_NEON))));
}

TEST(Ops, AutocastRoundsTheCpusProductsInBothPasses) {
  const Tensor x = torch::randn({40, 50}).requires_grad_();
  const Tensor weight = torch::randn({30, 50}).requires_grad_();
  const Tensor dy = torch::randn({40, 30});
  const Tensor y = [&] {
    const Autocast autocast(torch::kCPU, torch::kBFloat16);
    return Selection({.autocast = torch::kBFloat16})(linear, x, weight, {});
  }();
  y.backward(dy);
  const auto rounded = [](const Tensor& values) {
    return values.detach().to(torch::kBFloat16).to(torch::kFloat);
  };
  EXPECT_TRUE(y.allclose(rounded(x).mm(rounded(weight).t()), 1e-5, 1e-4));
  EXPECT_TRUE(x.grad().allclose(rounded(dy).mm(rounded(weight)), 1e-5, 1e-4));
  EXPECT_TRUE(weight.grad().allclose(rounded(dy).t().mm(rounded(x)), 1e-5, 1e-4));
}

TEST(Ops, DropoutFollowsTheSeedAndItsGradientHasTheSameMask) {
  const Selection tuned(Target{});
  const Tensor x = (torch::rand({50, 301}) + 1).requires_grad_();
  torch::manual_seed(3);
  const Tensor y = tuned(drop_out, x, 0.25);
  EXPECT_EQ(tuned.used().size(), 1U);
  const Tensor factors = y.ne(0) / 0.75;
  EXPECT_NEAR(factors.mean().item<double>(), 1, 0.03);
  EXPECT_TRUE(y.allclose(x * factors));
  const Tensor dy = torch::randn({301, 50}).t();
  EXPECT_TRUE(torch::autograd::grad({y}, {x}, {dy})[0].allclose(dy * factors));
  torch::manual_seed(3);
  EXPECT_TRUE(tuned(drop_out, x, 0.25).equal(y));
  EXPECT_FALSE(tuned(drop_out, x, 0.25).equal(y));
}

// With the identity for values, attention gives its weights, and so shows its mask.
TEST(Ops, AttentionWithDropoutIsLibTorchsGivenItsMask) {
  const Selection tuned(Target{});
  Tensors inputs;
  for (int i = 0; i < 3; ++i) inputs.push_back(torch::randn({2, 3, 50, 50}).requires_grad_());
  const auto attend = [&](const Tensor& values) {
    torch::manual_seed(5);
    return tuned(attention, inputs[0], inputs[1], values, /*causal=*/false, 0.2);
  };
  const Tensor kept = attend(torch::eye(50).repeat({2, 3, 1, 1})).ne(0);
  EXPECT_EQ(tuned.used().size(), 1U);
  EXPECT_NEAR(kept.to(torch::kFloat).mean().item<double>(), 0.8, 0.02);
  const auto exact = [&](size_t i) { return inputs[i].to(torch::kDouble); };
  const Tensor expected =
      ((exact(0).matmul(exact(1).mT()) / std::sqrt(50)).softmax(-1) * kept / 0.8).matmul(exact(2));
  const Tensor y = attend(inputs[2]);
  EXPECT_TRUE(y.allclose(expected.to(torch::kFloat), 1e-4, 1e-5));
  const Tensor dy = torch::randn_like(y);
  const Tensors gradients = torch::autograd::grad({y}, inputs, {dy});
  const Tensors wanted = torch::autograd::grad({expected}, inputs, {dy.to(torch::kDouble)});
  for (size_t i = 0; i < 3; ++i) EXPECT_TRUE(gradients[i].allclose(wanted[i], 1e-4, 1e-5)) << i;
}

TEST(Ops, TheForwardLaplacianIsAutograds) {
  for (const auto& [unused, drawn_weights, activation] : mlp_laplacian.examples()) {
    Tensors weights;
    for (const Tensor& weight : drawn_weights) weights.push_back(weight.to(torch::kDouble));
    const Tensor points = torch::randn({9, 3}, torch::kDouble).requires_grad_();
    const auto slopes = [&](const Tensor& values) {
      return torch::autograd::grad({values.sum()}, {points}, {}, true, /*create_graph=*/true)[0];
    };
    const Tensor u = mlp.reference(points, weights, activation).select(1, 0);
    const Tensors first = slopes(u).unbind(1);
    const Tensor expected = torch::stack(
        {u, first[0], first[1], slopes(first[0]).select(1, 0) + slopes(first[1]).select(1, 1)}, 1);
    const Tensor x = torch::zeros({9, 4, 3}, torch::kDouble);
    x.select(1, 0).copy_(points.detach());
    x.narrow(1, 1, 2).diagonal(0, 1, 2).fill_(1);
    EXPECT_TRUE(mlp_laplacian.reference(x.flatten(0, 1), weights, activation)
                    .select(1, 0)
                    .allclose(expected.flatten(), 1e-10, 1e-12));
  }
}

TEST(Ops, LargeProductsInBf16AreLeftToAmx) {
  const auto restore = c10::make_scope_exit([] { kernels::pretend_bf16_unit({}); });
  const auto is_ours = [](int64_t size, std::optional<torch::ScalarType> type) {
    const Autocast autocast(torch::kCPU, type);
    const Tensor square = torch::zeros({size, size});
    return Selection({.autocast = type}).find(linear, square, square, {}) != nullptr;
  };
  kernels::pretend_bf16_unit(kernels::Bf16Unit::tiles);
  EXPECT_FALSE(is_ours(512, torch::kBFloat16));
  EXPECT_TRUE(is_ours(64, torch::kBFloat16));
  EXPECT_TRUE(is_ours(512, std::nullopt));
  kernels::pretend_bf16_unit(kernels::Bf16Unit::vectors);
  EXPECT_TRUE(is_ours(512, torch::kBFloat16));
}

TEST(Ops, TheCpusRefuseASecondDerivativeAndAreThenLeftOut) {
  const auto [x, weight, bias] = linear.examples()[0];
  const Selection tuned(Target{});
  const auto slope = [&] {
    return torch::autograd::grad({tuned(linear, x, weight, bias).sum()}, {x}, {}, true,
                                 /*create_graph=*/true)[0];
  };
  EXPECT_THROW(slope(), NeedsSecondDerivative);
  tuned.withdraw(nullptr, "a test");
  EXPECT_TRUE(slope().requires_grad());
  EXPECT_TRUE(tuned.used().empty());
}

TEST(Ops, FlatteningHasASecondDerivative) {
  const auto [x] = flatten_pictures.examples()[0];
  const Selection tuned(Target{});
  const Tensor slope = torch::autograd::grad({tuned(flatten_pictures, x).pow(3).sum()}, {x}, {}, true,
                                             /*create_graph=*/true)[0];
  EXPECT_EQ(tuned.used().size(), 1U);
  EXPECT_TRUE(torch::autograd::grad({slope.sum()}, {x})[0].allclose(6 * x));
}

TEST(Ops, ARetainedGraphGivesTheSameGradientsAgain) {
  for (const auto& example : conv_batch_norm.examples()) {
    const Selection tuned(Target{});
    const Tensor y =
        std::apply([&](const auto&... inputs) { return tuned(conv_batch_norm, inputs...); }, example);
    ASSERT_EQ(tuned.used().size(), 1U);
    const Tensor dy = torch::randn_like(y);
    const auto gradient = [&](bool retains) {
      return torch::autograd::grad({y}, {std::get<0>(example)}, {dy}, retains)[0];
    };
    const Tensor first = gradient(true);
    EXPECT_TRUE(gradient(false).equal(first));
  }
}

TEST(Ops, BatchNormLeavesItsInputAsItWas) {
  const auto [x, state, shortcut, options] = batch_norm.examples()[2];
  const Tensor before = x.detach().clone();
  const Selection tuned(Target{});
  tuned(batch_norm, x, state, shortcut, options).sum().backward();
  EXPECT_EQ(tuned.used().size(), 1U);
  EXPECT_TRUE(x.equal(before));
}

TEST(Ops, WinogradTakesAStrideOnlyWhereItPays) {
  const auto taken_by = [](int64_t batch, int64_t side, std::optional<torch::ScalarType> type) {
    const auto zeros = [](torch::IntArrayRef shape) {
      return torch::zeros(shape).contiguous(torch::MemoryFormat::ChannelsLast);
    };
    const Autocast autocast(torch::kCPU, type);
    const Selection tuned({.autocast = type});
    tuned(conv2d, zeros({batch, 16, side, side}), zeros({16, 16, 3, 3}), {}, 2, 1);
    return tuned.used().empty() ? "" : (*tuned.used().begin())->names[0];
  };
  const auto restore = c10::make_scope_exit([threads = at::get_num_threads()] {
    at::set_num_threads(threads);
    kernels::pretend_bf16_unit({});
  });
  at::set_num_threads(2);
  EXPECT_EQ(taken_by(2, 32, {}), "winograd");
  EXPECT_EQ(taken_by(1, 32, {}), "unfolded-conv");
  EXPECT_EQ(taken_by(16, 7, {}), "winograd");
  EXPECT_EQ(taken_by(15, 7, {}), "unfolded-conv");
  EXPECT_EQ(taken_by(256, 2, {}), "unfolded-conv");
  kernels::pretend_bf16_unit(kernels::Bf16Unit::none);
  EXPECT_EQ(taken_by(16, 7, torch::kBFloat16), "winograd");
  kernels::pretend_bf16_unit(kernels::Bf16Unit::vectors);
  EXPECT_EQ(taken_by(16, 7, torch::kBFloat16), "unfolded-conv");
}

bool anywhere(const Target& /*target*/) { return true; }

TEST(Ops, TheCheckSeesOutputsGradientsAndChangedInputs) {
  const auto holds = [](const auto& op, auto run) {
    return check(implement(op, {"planted"}, anywhere, run), {}).holds();
  };
  EXPECT_TRUE(holds(linear, linear.reference));
  EXPECT_FALSE(holds(linear, [](const auto&... inputs) { return linear.reference(inputs...) + 1e-3; }));
  EXPECT_FALSE(holds(linear, [](const Tensor& x, const Tensor& weight, const Tensor& bias) {
    return linear.reference(x, weight, bias.defined() ? bias.detach() : bias);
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
  EXPECT_EQ(Selection({.autocast = torch::kHalf}).find(linear, x, weight, bias), nullptr);
  EXPECT_EQ(tuned.find(linear, x.to(torch::kDouble), weight, bias), nullptr);
  EXPECT_TRUE(tuned.used().empty());
  EXPECT_TRUE(Selection(tuned)(linear, x, weight, bias).allclose(torch::linear(x, weight, bias), 1e-4, 1e-5));
  ASSERT_EQ(tuned.used().size(), 1U);
  EXPECT_EQ((*tuned.used().begin())->names[0], "linear");
}

}  // namespace

}  // namespace bench::ops
