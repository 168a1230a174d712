// What must hold on any accelerator. These run on the simulator, and on a GPU when $BENCH_TEST_DEVICE names
// one.
#include <torch/csrc/jit/api/module.h>

#include "backends/backends.h"
#include "bench/models/catalogue.h"
#include "support/runs.h"
#include "training/engine/engine.h"

namespace bench {
namespace {

/// The simulator has the CPU's kernels. A GPU rounds otherwise, and ResNet-18 magnifies that with every step.
double loss_tolerance(const Spec& spec) {
  // An LSTM's loss is a sum over time of about 16, and the CPU has another kernel for it.
  // ViT's is about 7, and it is clipped at every step by a norm that the tuned CPU sums in another order.
  const bool summed_otherwise = spec.model == "lstm" || (spec.model == "vit" && spec.tuned());
  if (accelerator_is_simulated()) return summed_otherwise ? 1e-5 : 1e-6;
  return is_large(spec.model) ? 2e-2 : 1e-3;
}

/// Computes with LibTorch's kernels under either engine, as accelerators do.
struct LibraryCpu : Device {
  bool runs_host_kernels() const override { return false; }
  bool has_foreach_kernels() const override { return true; }
};

struct Trial {
  std::string model, engine, optimizer;
};

std::vector<Trial> every_case() {
  std::vector<Trial> cases;
  for (const Model& model : catalogue()) {
    for (const char* engine : {"eager", "tuned"}) {
      cases.push_back({model.name, engine, "sgd"});
      if (model.name == "resnet50") continue;  // it is slow, and has nothing for Adam that ResNet-18 lacks
      cases.push_back(
          {model.name, engine, model.recipes[0].defaults.optimizer == "adamw" ? "adamw" : "adam"});
    }
  }
  return cases;
}

class AcceleratorCase : public testing::TestWithParam<Trial> {};

// Three epochs with a falling learning rate, a new order each time, and partial batches in both passes.
TEST_P(AcceleratorCase, TrainsAndTestsWithTheCpusLosses) {
  Spec spec = small_spec(GetParam().model, GetParam().engine, GetParam().optimizer);
  const Scratch scratch;
  Paths paths;
  if (spec.model == "resnet50") {
    spec.lr = 1e-3;
    spec.parameters["image_size"] = 64;
    paths = conditioned_start(spec, scratch);
  }
  LibraryCpu cpu;
  at::globalContext().setSDPUseFlash(false);  // the simulator has only the plain attention
  const Result expected = run_on(cpu, spec, paths);
  at::globalContext().setSDPUseFlash(true);
  const Result result = run_on(*open_accelerator(), spec, paths);
  ASSERT_EQ(result.status, Status::ok) << notes_of(result);
  ASSERT_EQ(result.epochs.size(), 3U);
  EXPECT_THAT(result.step_loss, near(expected.step_loss, loss_tolerance(spec)));
  if (spec.model == "resnet50") {  // each epoch has the same seven pictures
    EXPECT_LT(expected.epochs[2].train_loss, *expected.epochs[0].train_loss - 0.5);
  }
  for (size_t i = 0; i < 3; ++i) {
    EXPECT_NEAR(*result.epochs[i].test_loss, *expected.epochs[i].test_loss, loss_tolerance(spec));
    // From ViT's head of zeros, Adam gives classes the same logits but for that rounding.
    if (accelerator_is_simulated() && !(spec.model == "vit" && spec.tuned() && spec.optimizer == "adamw")) {
      EXPECT_EQ(result.epochs[i].test_accuracy, expected.epochs[i].test_accuracy);
      EXPECT_EQ(result.epochs[i].train_accuracy, expected.epochs[i].train_accuracy);
    }
  }
  EXPECT_TRUE(accelerator_is_simulated() || result.summary.attention != "math");
  EXPECT_EQ(std::ranges::count(result.optimisations, "graph-replay"), spec.engine == "tuned" ? 1 : 0);
  EXPECT_EQ(std::ranges::count(result.optimisations, "foreach-optimizer"), spec.engine == "eager" ? 1 : 0);
  EXPECT_EQ(std::ranges::count(result.notes, "no_own_kernels", &Note::code),
            spec.tuned() && accelerator_is_simulated() ? 1 : 0);
  EXPECT_FALSE(result.has_note("kernel_fault")) << notes_of(result);
}

INSTANTIATE_TEST_SUITE_P(Accelerator, AcceleratorCase, testing::ValuesIn(every_case()), [](const auto& test) {
  return test.param.model + "_" + test.param.engine + "_" + test.param.optimizer;
});

TEST(Accelerator, ForeachOptimizersFollowTorchOptim) {
  for (const char* model : {"lenet", "lstm"}) {  // with momentum and decay, and with a clip
    for (const char* optimizer : {"sgd", "adam"}) {
      const Spec spec = small_spec(model, "eager", optimizer);
      const Result plain = run_on_cpu(spec);
      EXPECT_THAT(plain.optimisations, testing::IsEmpty());
      EXPECT_THAT(run_on(*open_accelerator(), spec).step_loss,
                  near(plain.step_loss, std::max(1e-5, loss_tolerance(spec))))
          << model << " " << optimizer;
    }
  }
}

TEST(Accelerator, ForeachOptimizersLeaveAnUnusedParameterAlone) {
  struct Alternating : Network {
    torch::Tensor forward(torch::Tensor x) override { return x * (steps++ % 2 == 0 ? even : odd); }
    torch::Tensor even = register_parameter("even", torch::ones({2}));
    torch::Tensor odd = register_parameter("odd", torch::ones({2}));
    int steps = 0;
  };
  for (const char* optimizer : {"sgd", "adam"}) {
    const auto trained = [&](const Device& device) {
      Alternating network;
      Trainer trainer(network, small_spec("lenet", "eager", optimizer), device,
                      &find_model("lenet").recipes[0]);
      for (int step = 0; step < 5; ++step)
        trainer.train({torch::eye(2).to(device.handle()), torch::arange(2).to(device.handle())});
      return torch::cat({network.even.detach().cpu(), network.odd.detach().cpu()});
    };
    EXPECT_TRUE(trained(*open_accelerator()).allclose(trained(Device()), 1e-6)) << optimizer;
  }
}

TEST(Accelerator, AScriptsListOfItsWeightsFollowsThem) {
  // torch.nn.LSTM computes with such a list, _flat_weights.
  torch::manual_seed(0);
  torch::jit::Module module("Listed");
  module.register_attribute("training", c10::BoolType::get(), true);
  module.register_parameter("weight", torch::randn({10, 784}).div_(30).requires_grad_(), /*is_buffer=*/false);
  module.register_attribute("flat", c10::ListType::ofTensors(),
                            std::vector{module.attr("weight").toTensor()});
  module.define("def forward(self, x):\n  return torch.mm(x.flatten(1), self.flat[0].t())\n");
  const Scratch scratch;
  const Paths paths{.model = scratch.path("listed.pt")};
  module.save(paths.model);
  for (const char* engine : {"eager", "tuned"}) {
    Spec spec = small_spec("listed.pt", engine);
    const Result expected = run_on_cpu(spec, paths);
    ASSERT_LT(expected.epochs.at(2).train_loss, *expected.epochs[0].train_loss - 0.05);
    const Result result = run_on(*open_accelerator(), spec, paths);
    EXPECT_THAT(result.step_loss, near(expected.step_loss, std::max(1e-5, loss_tolerance(spec))))
        << engine << notes_of(result);
  }
}

TEST(Accelerator, ReplaysSeeNewInputs) {
  const auto device = open_accelerator();
  const torch::Tensor input = torch::ones({3}).to(device->handle());
  const torch::Tensor total = torch::zeros_like(input);
  const Step add = [&] { total.add_(input * 2); };
  for (int64_t i = 0; i < Device::kRehearsals; ++i) add();
  total.zero_();
  const Step replay = device->capture(add);
  replay();
  input.fill_(10);
  replay();
  EXPECT_EQ(total[2].item<float>(), 22);
}

/// fc3's bias after each of a tuned LeNet's one-step epochs, which have the given learning rates.
std::vector<torch::Tensor> biases_after(Device& device, const std::string& optimizer,
                                        const std::vector<double>& rates) {
  Spec spec = small_spec("lenet", "tuned", optimizer);
  configure_process(spec);
  const Data data = load_images({.data = "synthetic", .limit = spec.batch_size}, {});
  torch::manual_seed(0);
  const auto network = find_model("lenet").build(spec, {}, data);
  const auto bias = [&] { return network->named_parameters()["fc3.bias"].detach().cpu().clone(); };
  std::vector<torch::Tensor> biases = {bias()};
  Group alone;
  Engine engine(*network, data, spec, device, alone, {&recipe_of(spec), has_test_pass(spec)});
  engine.warm_up([] { return true; });
  for (const double lr : rates) {
    engine.set_lr(lr);
    engine.train_pass().begin(0);
    engine.train_pass().compute(0);
    biases.push_back(bias());
  }
  return biases;
}

TEST(Accelerator, ReplaysFollowTheLearningRate) {
  for (const char* optimizer : {"sgd", "adam"}) {
    const auto biases = biases_after(*open_accelerator(), optimizer, {0, 0.01, 0});
    EXPECT_TRUE(biases[1].equal(biases[0])) << optimizer;
    EXPECT_FALSE(biases[2].equal(biases[1])) << optimizer;
    EXPECT_TRUE(biases[3].equal(biases[2])) << optimizer;
  }
}

TEST(Accelerator, ReplaysAdvanceAdamsStep) {
  // While the gradient stays the same, Adam moves by exactly the learning rate, but only with the right bias
  // correction: at step 4 with a count stuck at 1 it would move 1.7 times as far.
  const auto biases = biases_after(*open_accelerator(), "adam", {0, 0, 0, 0.01});
  EXPECT_TRUE((biases[4] - biases[3]).abs().allclose(torch::full({10}, 0.01), 1e-3));
}

TEST(Accelerator, WarmUpIsUndone) {
  for (const char* engine : {"eager", "tuned"}) {
    Spec spec = small_spec("lenet", engine, "adam");
    spec.warmup = 0;
    const Result cold = run_on(*open_accelerator(), spec);
    spec.warmup = 30;
    ASSERT_EQ(cold.step_loss.size(), 15U) << notes_of(cold);
    EXPECT_THAT(run_on(*open_accelerator(), spec).step_loss, near(cold.step_loss, loss_tolerance(spec)))
        << engine;
  }
}

TEST(Accelerator, MarksAddUpToTheWallClock) {
  for (const char* engine : {"eager", "tuned"}) {
    Spec spec = small_spec("lenet", engine);
    spec.limit = accelerator_is_simulated() ? 3200 : 60000;
    spec.epochs = 1;
    spec.lr = 0.001;
    const Result result = run_on(*open_accelerator(), spec);
    ASSERT_EQ(result.status, Status::ok) << notes_of(result);
    const Epoch& epoch = result.epochs[0];
    // Loose enough for a busy machine, and far from what a wrong unit or a missed wait would give.
    EXPECT_NEAR((epoch.data_s + epoch.transfer_s + epoch.compute_s) / epoch.train_s, 1, 0.1) << engine;
    EXPECT_EQ(epoch.transfer_s > 0, spec.engine == "eager");
  }
}

TEST(Accelerator, DivergenceIsNoticedWithoutWaitingForTheEpoch) {
  Spec spec = small_spec("lenet", "tuned");
  spec.lr = 1e20;
  spec.limit = 32000;
  const Result result = run_on(*open_accelerator(), spec);
  EXPECT_EQ(result.status, Status::diverged);
  EXPECT_LT(result.summary.steps, 100);
}

TEST(Accelerator, SavesTheWeightsThatItTrained) {
  const Scratch scratch;
  Spec spec = small_spec("lenet", "tuned");
  const Result trained = run_on(*open_accelerator(), spec, {.save = scratch.path("w")});
  spec.engine = "eager";
  spec.lr = 1e-30;
  const Result loaded = run_on_cpu(spec, {.init = scratch.path("w")});
  EXPECT_NEAR(*loaded.epochs.at(0).test_loss, *trained.epochs.at(2).test_loss, 1e-4);
}

TEST(Simulated, TunedStepsAreOneReplayEach) {
  SimulatedDevice device;
  const Result result = run_on(device, small_spec("lenet", "tuned"));
  ASSERT_EQ(result.status, Status::ok) << notes_of(result);
  EXPECT_EQ(device.graph_launches(), 3 * (5 + 2));
  // All that is left is rewinding the ledger and the window at the start of each pass.
  EXPECT_EQ(device.timed_launches(), 3 * 2 * 2);
}

}  // namespace
}  // namespace bench
