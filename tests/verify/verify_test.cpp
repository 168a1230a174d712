#include "measure/verify/verify.h"

#include "bench/ops/ops.h"
#include "bench/training/layers.h"
#include "bench/training/watch.h"
#include "support/runs.h"
#include "training/engine/trainer.h"

namespace bench {
namespace {

Spec verify_spec(const Model& model, const std::string& engine, Precision precision) {
  Spec spec = verification_spec(model, "sgd");
  spec.engine = engine;
  spec.precision = precision;
  spec.threads = 2;
  return spec;
}

TEST(Verify, EveryNetworkAndEngineMatchesFloat64) {
  Device cpu;
  for (const Model& model : catalogue()) {
    for (const char* engine : {"eager", "tuned"}) {
      const Verification result = verify(model, verify_spec(model, engine, Precision::fp32), cpu);
      EXPECT_TRUE(result.holds()) << model.name << " " << engine << " " << result.gradients.where << " "
                                  << result.gradients.error;
      EXPECT_GT(result.gradients.error, 0) << "float32 cannot equal float64";
    }
  }
}

TEST(Verify, EveryPrecisionHoldsOnTheSimulatorAndReallyRounds) {
  for (const Precision precision : {Precision::bf16, Precision::fp16}) {
    SimulatedDevice device;
    const Verification result =
        verify(find_model("lenet"), verify_spec(find_model("lenet"), "tuned", precision), device);
    EXPECT_TRUE(result.holds()) << to_string(precision);
    EXPECT_GT(result.outputs.error, 1e-5) << to_string(precision);
  }
}

TEST(Verify, FollowsTheFusedMlpsOwnReLUs) {
  Device cpu;
  for (const char* name : {"mlp", "deep", "image", "nerf"}) {
    const Model& model = find_model(name);
    for (const int64_t seed : {0, 1, 2, 3}) {
      Spec spec = verify_spec(model, "tuned", Precision::bf16);
      spec.seed = seed;
      // One ReLU that the reference takes the other way would make it about 0.2.
      EXPECT_LT(verify(model, spec, cpu).gradients.error, 0.05) << name << " " << seed;
    }
  }
}

/// Its test outputs vanish, as an untrained MobileNet's do.
struct Fading : Network {
  Tensor forward(Tensor x) override { return out(x.flatten(1)) * (is_training() ? 1 : 1e-9); }
  Layer<Linear> out{*this, "out", 784, 10};
};

TEST(Verify, DoesNotBlameTheMachineForOutputsTooSmallForFp16) {
  Model model = find_model("lenet");
  model.build = [](const Spec& /*spec*/, const Paths& /*paths*/,
                   const Data& /*data*/) -> std::shared_ptr<Network> { return std::make_shared<Fading>(); };
  Device cpu;
  const Verification result = verify(model, verify_spec(model, "eager", Precision::fp16), cpu);
  EXPECT_TRUE(result.holds()) << result.outputs.where << " " << result.outputs.error;
}

TEST(Verify, CatchesAGradientThatIsAThousandthOff) {
  Model faulty = find_model("resnet");
  faulty.build = [](const Spec& spec, const Paths& paths, const Data& data) {
    std::shared_ptr<Network> network = find_model("resnet").build(spec, paths, data);
    network->named_parameters()["layer2.1.bn1.bias"].register_hook([](const torch::Tensor& gradient) {
      return gradient.dtype() == torch::kFloat ? gradient * 1.001 : gradient;
    });
    return network;
  };
  Device cpu;
  const Verification result = verify(faulty, verify_spec(faulty, "tuned", Precision::fp32), cpu);
  EXPECT_FALSE(result.holds());
  EXPECT_EQ(result.gradients.where, "layer2.1.bn1.bias");
  EXPECT_TRUE(result.outputs.holds());
}

// The figures that this prints are in docs/training.md.
TEST(Verify, WinogradRoundsLittleWorseThanDirectConvolution) {
  const auto restore =
      c10::make_scope_exit([threads = at::get_num_threads()] { at::set_num_threads(threads); });
  at::set_num_threads(2);  // with more threads than images, stride 2 is not Winograd's
  torch::manual_seed(0);
  for (const auto& [channels, side, stride] :
       {std::tuple(64, 28, 1), std::tuple(512, 4, 1), std::tuple(64, 28, 2)}) {
    torch::nn::Conv2dImpl conv(
        torch::nn::Conv2dOptions(channels, channels, 3).stride(stride).padding(1).bias(false));
    conv.weight.set_data(conv.weight.contiguous(torch::MemoryFormat::ChannelsLast));
    const torch::Tensor x = torch::randn({8, channels, side, side}).relu().requires_grad_();
    const torch::Tensor dy = torch::randn({8, channels, side / stride, side / stride});
    const auto results = [&](const torch::Tensor& y) {
      std::vector<torch::Tensor> tensors = torch::autograd::grad({y}, {x, conv.weight}, {dy.to(y.dtype())});
      tensors.insert(tensors.begin(), y);
      return tensors;
    };
    const auto exact =
        results(torch::conv2d(x.to(torch::kDouble), conv.weight.to(torch::kDouble), {}, stride, 1));
    const auto direct = results(conv.forward(x));
    const ops::Selection tuned(ops::Target{});
    const auto winograd = results(tuned(ops::conv2d, x, conv.weight, {}, stride, 1));
    EXPECT_THAT((*tuned.used().begin())->names, testing::Contains(ops::kWinograd));
    for (size_t i = 0; i < 3; ++i) {
      const auto error = [&](const torch::Tensor& tensor) {
        return ((tensor - exact[i]).norm() / exact[i].norm()).item<double>();
      };
      std::cout << channels << " channels at stride " << stride << ", " << std::array{"y", "dx", "dweight"}[i]
                << ": Winograd " << error(winograd[i]) << ", direct " << error(direct[i]) << "\n";
      EXPECT_LT(error(winograd[i]), 5e-6);
    }
  }
}

}  // namespace
}  // namespace bench
