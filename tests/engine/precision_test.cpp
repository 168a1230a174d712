#include <ATen/autocast_mode.h>
#include <c10/util/ScopeExit.h>

#include "backends/backends.h"
#include "backends/cpu/kernels/kernels.h"
#include "bench/models/catalogue.h"
#include "support/runs.h"
#include "training/engine/trainer.h"

namespace bench {
namespace {

// Stale cast weights, as from autocast's cache, would leave the losses where they started.
TEST(Accelerator, HalfPrecisionsFollowFloat32) {
  for (const char* engine : {"eager", "tuned"}) {
    Spec spec = small_spec("lenet", engine, "adam");
    spec.limit = 100;
    spec.batch_size = 40;
    spec.lr = 0.003;
    spec.epochs = 5;
    spec.t_max = 100;
    const Result full = run_on(*open_accelerator(), spec);
    ASSERT_GT(full.step_loss.front() - full.step_loss.at(12), 0.06);
    for (const Precision precision : {Precision::bf16, Precision::fp16}) {
      spec.precision = precision;
      const Result half = run_on(*open_accelerator(), spec);
      ASSERT_EQ(half.status, Status::ok) << notes_of(half);
      EXPECT_THAT(half.step_loss, near(full.step_loss, 0.02)) << engine << " " << to_string(precision);
      EXPECT_NE(half.step_loss, full.step_loss);
      EXPECT_EQ(std::ranges::count(half.optimisations, "loss-scaling"),
                spec.precision == Precision::fp16 ? 1 : 0);
    }
  }
}

TEST(Accelerator, LossScalingSkipsOverflowsInsideAGraph) {
  for (const auto& [optimizer, kernels] :
       {std::pair("sgd", OwnKernels::no), std::pair("sgd", OwnKernels::yes),
        std::pair("adam", OwnKernels::no), std::pair("adam", OwnKernels::yes)}) {
    Spec spec = small_spec("lenet", "tuned", optimizer);
    spec.precision = Precision::fp16;
    configure_process(spec);
    const auto device = open_accelerator(kernels);
    torch::manual_seed(0);
    const auto network = find_model("lenet").build(spec, {}, {.classes = 10});
    // Weights this large overflow the activations' gradients until the scale has halved several times.
    // Those are in fp16 even under bench's kernels, which keep the weights' gradients in float32.
    network->named_parameters()["fc3.weight"].detach().mul_(300);
    Trainer trainer(*network, spec, *device, &recipe_of(spec));
    const torch::Tensor bias = network->named_parameters()["fc3.bias"].detach();
    const Batch batch{torch::rand({2, 1, 28, 28}).to(device->handle()),
                      torch::arange(2).to(device->handle())};
    trainer.set_lr(0);
    for (int64_t i = 0; i < Device::kRehearsals; ++i) trainer.train(batch);
    const Step replay = device->capture([&] { trainer.train(batch); });
    trainer.reset_optimizer();
    trainer.set_lr(0.001);

    const torch::Tensor before = bias.cpu().clone();
    int64_t steps = 0;
    for (; bias.cpu().equal(before) && steps < 20; ++steps) replay();
    EXPECT_THAT(steps, testing::AllOf(testing::Gt(1), testing::Lt(20)));
    EXPECT_EQ(trainer.skipped_steps(), steps - 1);
    // A first step: for Adam one of the full learning rate, had the skipped ones not counted.
    const float moved = (bias.cpu() - before).abs().max().item<float>();
    EXPECT_NEAR(moved, spec.optimizer == "adam" ? 0.001 : 0.0005, spec.optimizer == "adam" ? 1e-6 : 0.0005);
  }
}

TEST(Precision, EagerCastsAWeightOnceAStep) {
  struct Twice : Network {
    torch::Tensor forward(torch::Tensor x) override {
      const auto cast = [&] { return at::autocast::cached_cast(torch::kBFloat16, weight, torch::kCPU); };
      casts = {cast(), cast()};
      return x.mm(weight);
    }
    torch::Tensor weight = register_parameter("weight", torch::eye(2));
    std::array<torch::Tensor, 2> casts;
  } network;
  Spec spec = small_spec("lenet", "eager");
  spec.precision = Precision::bf16;
  Trainer trainer(network, spec, Device(), &recipe_of(spec));
  const Batch batch{torch::eye(2), torch::arange(2)};
  trainer.train(batch);
  EXPECT_TRUE(network.casts[0].is_same(network.casts[1]));
  const torch::Tensor first = network.casts[0];
  trainer.train(batch);
  EXPECT_FALSE(network.casts[0].equal(first));
}

TEST(Precision, Tf32IsOnOnlyWhenAskedFor) {
  for (const Precision precision : {Precision::tf32, Precision::fp32}) {
    configure_process({.precision = precision, .threads = 2});
    EXPECT_EQ(at::globalContext().allowTF32CuDNN(), precision == Precision::tf32);
    EXPECT_EQ(at::globalContext().allowTF32CuBLAS(), precision == Precision::tf32);
  }
}

TEST(Precision, KernelsAreListedOnlyWhereTheyRan) {
  Spec spec = small_spec("lenet", "tuned");
  spec.steps = 1;
  EXPECT_THAT(run_on_cpu(spec).optimisations, testing::Contains("conv-relu-pool"));
  EXPECT_THAT(notes_of(run_on_cpu(spec)), Not(HasSubstr("no_own_kernels")));
  EXPECT_FALSE(run_on_cpu(spec).has_note("bf16_products"));
  spec.precision = Precision::bf16;
  const auto restore = c10::make_scope_exit([] { kernels::pretend_bf16_unit({}); });
  kernels::pretend_bf16_unit(kernels::Bf16Unit::vectors);
  EXPECT_THAT(notes_of(run_on_cpu(spec)), HasSubstr("activations in fp32; all in fp32: conv-relu-pool"));
  kernels::pretend_bf16_unit(kernels::Bf16Unit::none);
  EXPECT_THAT(notes_of(run_on_cpu(spec)), HasSubstr("for this CPU: they round to bf16 but multiply in fp32"));
  spec.precision = Precision::fp16;
  EXPECT_THAT(run_on_cpu(spec).optimisations,
              testing::ElementsAre("resident-data", "channels-last", "fused-optimizer", "loss-scaling"));
  EXPECT_THAT(notes_of(run_on_cpu(spec)), HasSubstr("no kernel of bench's own was used"));
}

TEST(Precision, TunedRepeatsExactlyOnThreadsAndStaysCloseInBf16) {
  const auto restore = c10::make_scope_exit([] { kernels::pretend_bf16_unit({}); });
  for (const char* model : {"gpt2", "llama", "vit", "resnet50", "lstm", "mlp"}) {
    SCOPED_TRACE(model);
    Spec spec = small_spec(model, "tuned");
    spec.threads = 3;
    spec.steps = 2;
    if (spec.model == "resnet50") spec.lr = 1e-4;
    if (spec.parameters.contains("width")) spec.parameters["width"] = 32;
    const auto losses = [&] { return run_on_cpu(spec).step_loss; };
    const auto in_fp32 = losses();
    EXPECT_EQ(losses(), in_fp32);
    spec.precision = Precision::bf16;
    for (const auto unit : {kernels::Bf16Unit::none, kernels::Bf16Unit::vectors, kernels::Bf16Unit::tiles}) {
      kernels::pretend_bf16_unit(unit);
      const auto in_bf16 = losses();
      EXPECT_NE(in_bf16, in_fp32);
      EXPECT_NEAR(in_bf16.at(0) / in_fp32.at(0), 1, 0.06);
      if (unit == kernels::Bf16Unit::vectors) {
        EXPECT_EQ(losses(), in_bf16);
      }
    }
  }
}

TEST(Threads, ThePoolReallyHasThem) {
  configure_process({.threads = 3});
  std::array<std::thread::id, 3> ids;
  at::parallel_for(0, 3, 1,
                   [&](int64_t begin, int64_t /*end*/) { ids.at(begin) = std::this_thread::get_id(); });
  EXPECT_EQ(std::set(ids.begin(), ids.end()).size(), 3U);
}

}  // namespace
}  // namespace bench
