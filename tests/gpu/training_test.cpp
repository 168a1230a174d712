// Training through the GPU's kernels, and what becomes of one that is wrong or slow.
#include "backends/backends.h"
#include "backends/cuda/kernels/gpu_arguments.h"
#include "bench/base/ranges.h"
#include "bench/ops/ops.h"
#include "measure/verify/verify.h"
#include "ops/torch_settings.h"
#include "ops/update.h"
#include "ops/weight_casts.h"
#include "support/runs.h"

namespace bench {
namespace {

using testing::Contains;
using testing::Not;

struct KernelCase {
  std::string model;
  Precision precision;
  std::vector<std::string> kernels;
  Values parameters;
  int64_t accumulate = 1;
};

/// Heads of 16 turn in the kernel that follows their product, and fp8 takes these sizes.
const Values kWideHeads = {{"hidden_size", 32}, {"intermediate_size", 48}};
const Values kQwen3 = {{"preset", "0.6b"}, {"head_dim", 16}, {"hidden_size", 32}, {"intermediate_size", 48}};

std::vector<KernelCase> kernel_cases() {
  return {{"gpt2", Precision::fp32, {"add-norm", "bias-gelu", "chunked-loss", "linear-heads", "embedding"}},
          {"gpt2", Precision::bf16, {"add-norm", "bias-gelu", "chunked-loss", "linear"}},
          {"gpt2", Precision::bf16, {"linear-heads", "embedding"}, {}, 2},
          {"llama", Precision::fp32, {"add-norm", "linear-swiglu", "rope", "chunked-loss"}},
          {"llama", Precision::fp32, {"linear-heads", "linear-swiglu"}, kWideHeads, 2},
          {"llama",
           Precision::fp16,
           {"add-norm", "linear-swiglu", "linear-heads", "chunked-loss", "linear"},
           kWideHeads},
          {"qwen", Precision::bf16, {"linear-heads", "linear-swiglu"}, kWideHeads},
          {"qwen", Precision::fp32, {"linear-heads", "linear-swiglu"}, kQwen3, 2},
          {"vit", Precision::fp32, {"add-norm", "bias-gelu", "gather-pictures"}},
          {"resnet", Precision::fp32, {"norm-add-relu", "residual-norm", "gather-pictures"}},
          {"resnet", Precision::bf16, {"residual-norm", "kept-casts"}},
          {"resnet50", Precision::fp32, {"residual-norm", "norm-relu-pool", "gather-pictures"}},
          {"lenet", Precision::fp32, {"conv-relu-pool", "gather-pictures"}},
          {"lenet", Precision::bf16, {"conv-relu-pool", "linear-relu"}},
          {"lstm", Precision::fp32, {"fused-loss"}},
          {"lstm", Precision::bf16, {"fused-lstm"}},
          {"mlp", Precision::fp32, {"fused-mlp-loss"}},
          {"deep", Precision::bf16, {"fused-mlp-loss"}},
          {"mlp", Precision::fp16, {"fused-mlp-loss"}},
          {"image", Precision::fp32, {"fused-mlp-loss", "hash-grid"}},
          {"nerf", Precision::fp32, {"fused-mlp"}},
          {"pinn", Precision::bf16, {}}};
}

/// Two epochs, each of which ends with a batch of 1.
Spec kernel_spec(const std::string& model, const std::string& engine, Precision precision = Precision::fp32) {
  const std::string optimizer = find_model(model).recipes[0].defaults.optimizer;
  Spec spec = small_spec(model, engine, optimizer);
  spec.precision = precision;
  spec.epochs = 2;
  if (model == "resnet50") {
    spec.lr = 1e-3;
    spec.parameters["image_size"] = 64;
    return spec;
  }
  spec.batch_size = is_large(model) ? 2 : 8;
  spec.limit = (is_large(model) || model == "resnet" ? 1 : 3) * spec.batch_size + 1;
  if (precision == Precision::fp16) spec.limit = 3 * spec.batch_size;  // a batch of 1 overflows in any engine
  if (spec.parameters.contains("dropout")) spec.parameters["dropout"] = 0.0;
  if (optimizer == "adamw")
    spec.lr = model == "vit" ? 0.001 : 0.1;  // the decoders' rate rises over 100 steps
  return spec;
}

Result run_with(const char* choice, Device& device, const Spec& spec, const Paths& paths = {}) {
  const ScopedVariable kernels("BENCH_GPU_KERNELS", choice);
  return run_on(device, spec, paths);
}

/// As a share of each loss.
void expect_same_losses(const Result& result, const Result& expected, double tolerance) {
  ASSERT_EQ(result.step_loss.size(), expected.step_loss.size()) << notes_of(result);
  ASSERT_GE(result.step_loss.size(), 4U) << notes_of(result);
  for (size_t i = 0; i < expected.step_loss.size(); ++i)
    EXPECT_NEAR(result.step_loss[i] / expected.step_loss[i], 1, tolerance) << "step " << i;
  EXPECT_NEAR(*result.epochs.back().test_loss / *expected.epochs.back().test_loss, 1, tolerance);
}

class KernelTraining : public testing::TestWithParam<KernelCase> {};

Spec kernel_spec(const KernelCase& test, const std::string& engine) {
  Spec spec = kernel_spec(test.model, engine, test.precision);
  for (const auto& [key, value] : test.parameters) spec.parameters[key] = value;
  spec.batch_size /= spec.accumulate = test.accumulate;
  return spec;
}

TEST_P(KernelTraining, FollowsEagersLosses) {
  const auto& [model, precision, kernels, parameters, accumulate] = GetParam();
  // In fp16 eager's weight gradients overflow at the first loss scales, and it skips steps that tuned takes.
  Spec plain = kernel_spec(GetParam(), "eager");
  if (precision == Precision::fp16) plain.precision = Precision::fp32;
  const Scratch scratch;
  const Paths paths = model == "resnet50" ? conditioned_start(plain, scratch) : Paths();
  const Result eager = run_on(*open_accelerator(), plain, paths);
  const Result tuned =
      run_with("always", *open_accelerator(OwnKernels::yes), kernel_spec(GetParam(), "tuned"), paths);
  EXPECT_FALSE(tuned.has_note("kernel_fault")) << notes_of(tuned);
  expect_same_losses(tuned, eager,
                     autocast_for(precision) == torch::kBFloat16 || is_large(model) ? 2e-2
                     : precision == Precision::fp16                                 ? 3e-3
                                                                                    : 1e-4);
  // Whatever the tolerance, most of what the updates did to the losses must be there.
  const Result idle = run_on(*open_accelerator(), frozen(plain), paths);
  EXPECT_LT(loss_gap(tuned, eager), 0.25 * loss_gap(idle, eager));
  EXPECT_THAT(tuned.optimisations, testing::IsSupersetOf(kernels)) << notes_of(tuned);
  EXPECT_THAT(tuned.optimisations, testing::IsSupersetOf({"one-pass-update", "graph-replay"}))
      << notes_of(tuned);
  for (const KernelTrial& trial : tuned.kernels)
    EXPECT_NE(trial.used, trial.reason.has_value()) << trial.name;
}

INSTANTIATE_TEST_SUITE_P(Accelerator, KernelTraining, testing::ValuesIn(kernel_cases()),
                         [](const auto& test) {
                           return "with_" + test.param.model + "_" + to_string(test.param.precision) +
                                  (test.param.accumulate > 1 ? "_accumulated" : "");
                         });

// Not every GPU has it.
INSTANTIATE_TEST_SUITE_P(
    Simulated, KernelTraining,
    testing::Values(
        KernelCase{"gpt2", Precision::fp8, {"fp8-linear", "linear-heads", "bias-gelu"}},
        KernelCase{"qwen", Precision::fp8, {"fp8-linear", "linear-heads", "linear-swiglu"}, kWideHeads, 2}),
    [](const auto& test) { return "with_" + test.param.model + "_fp8"; });

TEST(SimulatedKernels, InFp8TheKernelsBeforeAProductFindItsAmaxExactly) {
  for (const char* model : {"gpt2", "llama"}) {
    Spec spec = kernel_spec(
        {model, Precision::fp8, {}, model == std::string("llama") ? kWideHeads : Values()}, "tuned");
    SimulatedDevice device(OwnKernels::yes);
    std::map<bool, int64_t> casts;  // by whether a pass of its own found the amax
    std::string before;
    device.intercept_kernels([&](KernelLaunch& launch) {
      const bool had_pass = std::exchange(before, launch.name).starts_with("find_amax");
      if (!launch.name.starts_with("cast_fp8")) return;
      const auto largest = [](const torch::Tensor& one) {
        return torch::from_blob(one.data_ptr(), one.sizes(), one.scalar_type()).abs().max().item<float>();
      };
      EXPECT_EQ(largest(launch.tensors[1]), largest(launch.tensors[0])) << model;
      if (launch.tensors[0].scalar_type() == torch::kBFloat16) ++casts[had_pass];
    });
    EXPECT_EQ(run_with("always", device, spec).status, Status::ok);
    EXPECT_GT(casts[false], 0) << model;
    EXPECT_GT(casts[true], 0) << model;
  }
}

/// Changes the arguments of each launch of the kernels whose names start so.
template <class Arguments>
void tamper(SimulatedDevice& device, const std::string& name, void (*change)(Arguments&)) {
  device.intercept_kernels([=](KernelLaunch& launch) {
    if (launch.name.starts_with(name)) change(*reinterpret_cast<Arguments*>(launch.arguments.data()));
  });
}

TEST(SimulatedKernels, AWrongOneIsLeftOutWithAWarningAndTheRunIsRight) {
  const Result eager = run_on(*open_accelerator(), kernel_spec("gpt2", "eager"));
  const std::map<std::string, std::function<void(SimulatedDevice&)>> faults = {

      {"add-norm",
       [](auto& device) {
         tamper<gpu::NormBackward>(device, "add_norm_backward", [](auto& a) { a.dsum = nullptr; });
       }},
      {"bias-gelu",
       [](auto& device) {
         tamper<gpu::BiasGelu>(device, "bias_gelu_forward", [](auto& a) { --a.shape.rows; });
       }},
      {"one-pass-update",
       [](auto& device) {
         tamper<gpu::Update>(device, "update_weights", [](auto& a) { a.first_rate *= 1.1F; });
       }},
      {"chunked-loss", [](auto& device) {
         tamper<gpu::CrossEntropy>(device, "cross_entropy",
                                   [](auto& /*a*/) { throw Error("NVRTC failed: planted"); });
       }}};
  for (const auto& [name, plant] : faults) {
    SimulatedDevice device(OwnKernels::yes);
    plant(device);
    const Result tuned = run_with("always", device, kernel_spec("gpt2", "tuned"));
    expect_same_losses(tuned, eager, 1e-4);
    const auto warning = std::ranges::find(tuned.notes, "kernel_fault", &Note::code);
    ASSERT_NE(warning, tuned.notes.end()) << name;
    EXPECT_TRUE(warning->doubtful);
    EXPECT_THAT(notes_of(tuned), HasSubstr("bench's " + name + " kernel was left out"));
    EXPECT_TRUE(std::ranges::any_of(tuned.kernels,
                                    [&](const KernelTrial& trial) { return trial.faulty && !trial.used; }));

    Spec spec = verification_spec(find_model("gpt2"), "adamw");
    spec.engine = "tuned";
    spec.parameters["num_layers"] = 1;
    spec.parameters["seq_len"] = 4;
    EXPECT_FALSE(verify(find_model("gpt2"), spec, device).holds()) << name;
  }
}

/// What trials of SwiGLU find, at each size in turn.
std::vector<KernelTrial> swiglu_trials(SimulatedDevice& device, const std::vector<int64_t>& sizes) {
  const ops::Selection compute(
      {device.handle(), torch::kBFloat16, /*host_kernels=*/false, /*gpu_kernels=*/true, /*races=*/false});
  const Autocast autocast(device.handle().type(), torch::kBFloat16);
  for (const int64_t size : sizes) {
    const torch::Tensor x = torch::ones({size}, torch::kBFloat16).to(device.handle());
    compute.find(ops::swiglu, x, x);
  }
  EXPECT_EQ(compute.used().empty(), std::ranges::any_of(compute.trials(), &KernelTrial::faulty));
  return compute.trials();
}

TEST(SimulatedKernels, AFewWrongValuesAtOneShapeLeaveItOutAtAll) {
  SimulatedDevice device(OwnKernels::yes);
  EXPECT_THAT(swiglu_trials(device, {64, 1 << 20}), testing::Each(testing::Field(&KernelTrial::used, true)));
  device.intercept_kernels([](KernelLaunch& launch) {
    auto& arguments = *reinterpret_cast<gpu::Swiglu*>(launch.arguments.data());
    if (arguments.shape.columns < 1 << 20) return;
    std::memset(arguments.y, 0, 2 * arguments.shape.columns);
    arguments.shape.columns -= 8;
  });
  const std::vector<KernelTrial> trials = swiglu_trials(device, {64, 1 << 20, 128});
  EXPECT_THAT(mapped(trials, &KernelTrial::faulty), testing::ElementsAre(false, true, false));
  EXPECT_THAT(trials, testing::Each(testing::Field(&KernelTrial::used, false)));
}

TEST(SimulatedKernels, OneThatIsWrongOnlyNowAndThenGetsNoSecondChance) {
  SimulatedDevice device(OwnKernels::yes);
  bool first = true;
  device.intercept_kernels([&](KernelLaunch& launch) {
    if (launch.name.starts_with("mlp_totals") && std::exchange(first, false))
      reinterpret_cast<gpu::MlpTotals*>(launch.arguments.data())->gradient_scale *= 1.01F;
  });
  const Result result = run_with("always", device, kernel_spec("mlp", "tuned"));
  EXPECT_THAT(notes_of(result), HasSubstr("fused-mlp-loss kernel was left out"));
  EXPECT_THAT(result.optimisations, testing::AllOf(Not(Contains("fused-mlp-loss")), Contains("fused-mlp")));
}

TEST(SimulatedKernels, ResNet50sGradientsAndUpdateAreRight) {
  SimulatedDevice device(OwnKernels::yes);
  Spec spec = verification_spec(find_model("resnet50"), "sgd");
  spec.engine = "tuned";
  const Verification result = verify(find_model("resnet50"), spec, device);
  EXPECT_TRUE(result.holds()) << result.gradients.where << " is off by " << result.gradients.error;
}

TEST(Accelerator, VerifiesInTf32TheKernelsThatKeepAllOfFloat32) {
  const auto device = open_accelerator(OwnKernels::yes);
  for (const char* model : {"mlp", "deep", "nerf"}) {
    Spec spec = verification_spec(find_model(model), "sgd");
    spec.engine = "tuned";
    spec.precision = Precision::tf32;
    spec.threads = 2;
    const Verification result = verify(find_model(model), spec, *device);
    configure_process(small_spec());
    EXPECT_TRUE(result.holds()) << model;
    EXPECT_LT(result.gradients.error, 2e-4) << model << " in " << result.gradients.where;
  }
}

TEST(SimulatedKernels, ASlowOneIsLeftOutWithoutAWarning) {
  SimulatedDevice device(OwnKernels::yes);
  device.intercept_kernels(
      [](KernelLaunch& launch) { launch.bytes += launch.name.starts_with("conv_pool") ? 1L << 40 : 0; });
  const Result result = run_on(device, kernel_spec("lenet", "tuned"));
  EXPECT_THAT(result.optimisations,
              testing::AllOf(Not(Contains("conv-relu-pool")), Contains("gather-pictures")));
  EXPECT_THAT(notes_of(result), testing::AllOf(HasSubstr("conv-relu-pool: LibTorch is faster"),
                                               Not(HasSubstr("kernel_fault"))));
  const KernelTrial& trial = *std::ranges::find(result.kernels, "conv-relu-pool", &KernelTrial::name);
  EXPECT_GT(trial.kernel_s, trial.library_s);
  EXPECT_EQ(trial.launches.at(0).name, "conv_pool_forward<float>");
}

TEST(SimulatedKernels, AModelThatDifferentiatesItsGradientsDoesWithout) {
  const Result result =
      run_on(*open_accelerator(OwnKernels::yes), kernel_spec("pinn", "tuned", Precision::bf16));
  EXPECT_THAT(notes_of(result), HasSubstr("the model differentiates its own gradients"));
}

TEST(SimulatedKernels, ATrialThatRunsOutOfMemoryTakesFewerRows) {
  SimulatedDevice device(OwnKernels::yes);
  int64_t refusals = 0;
  device.intercept_kernels([&](KernelLaunch& launch) {
    if (launch.name.starts_with("cross_entropy") && refusals++ < 2)
      C10_THROW_ERROR(OutOfMemoryError, "out of memory");
  });
  const Result result = run_with("always", device, kernel_spec("gpt2", "tuned"));
  EXPECT_THAT(result.kernels, testing::Each(testing::Field(&KernelTrial::used, true))) << notes_of(result);
  EXPECT_EQ(std::ranges::find(result.kernels, "chunked-loss", &KernelTrial::name)->halvings, 2);
  EXPECT_EQ(std::ranges::count(result.kernels, 0, &KernelTrial::halvings), std::ssize(result.kernels) - 1);
}

TEST(SimulatedKernels, OneWhoseTrialNeverFitsIsCheckedOnSmallInputsAndKept) {
  SimulatedDevice device(OwnKernels::yes);
  const Result roomy = run_with("always", device, kernel_spec("gpt2", "tuned"));
  int refusals = 0;
  device.intercept_kernels([&](KernelLaunch& launch) {
    if (launch.name.starts_with("cross_entropy") && refusals++ < 7)
      C10_THROW_ERROR(OutOfMemoryError, "out of memory");
  });
  const Result result = run_with("always", device, kernel_spec("gpt2", "tuned"));
  EXPECT_THAT(result.kernels, testing::Each(testing::Field(&KernelTrial::used, true))) << notes_of(result);
  EXPECT_THAT(notes_of(result), HasSubstr("so chunked-loss ran without a race"));
  EXPECT_EQ(result.step_loss, roomy.step_loss);
}

TEST(SimulatedKernels, TheEnvironmentTurnsThemOff) {
  SimulatedDevice device(OwnKernels::yes);
  EXPECT_THAT(error_of([&] { run_with("0", device, kernel_spec("lenet", "tuned")); }),
              HasSubstr("set it to race, always or never"));
  const Result result = run_with("Never", device, kernel_spec("lenet", "tuned"));
  EXPECT_THAT(result.kernels, testing::IsEmpty());
  EXPECT_TRUE(result.has_note("no_own_kernels"));
}

TEST(Accelerator, AKeptCastFollowsItsWeight) {
  const auto device = open_accelerator(OwnKernels::yes);
  const torch::Tensor weight = torch::ones({3, 2}).to(device->handle()).requires_grad_();
  {
    const ops::WeightCasts copies({weight});
    const torch::Tensor copy = ops::cast_weights(weight, torch::kHalf);
    weight.detach().mul_(2);
    EXPECT_TRUE(ops::cast_weights(weight, torch::kHalf).is_alias_of(copy));
    const torch::Tensor padded = ops::padded_weights(weight, torch::kHalf).cpu();
    EXPECT_EQ(padded.size(0), 8);
    EXPECT_EQ(padded.sum().item<float>(), 12);
  }
  EXPECT_FALSE(ops::kept_cast(weight).defined());
}

TEST(Accelerator, CastsThatHaveBeenJoinedStayWhereTheyAre) {
  const auto device = open_accelerator(OwnKernels::yes);
  const ops::Tensors weights = {torch::ones({3, 2}).to(device->handle()),
                                torch::full({5, 2}, 2.0).to(device->handle())};
  const ops::WeightCasts copies(weights);
  ops::cast_weights(weights[1], torch::kHalf);
  const torch::Tensor both = ops::cast_weights(weights, torch::kHalf);
  EXPECT_EQ(ops::padded_weights(weights[0], torch::kHalf).cpu().sum().item<float>(), 6);
  weights[1].mul_(2);
  EXPECT_TRUE(ops::cast_weights(weights[1], torch::kHalf).is_alias_of(both));
  EXPECT_TRUE(ops::padded_weights(weights, torch::kHalf).is_alias_of(both));
  EXPECT_EQ(both.cpu().sum().item<float>(), 46);
}

TEST(Accelerator, AnOverflowSkipsTheKernelsUpdate) {
  const auto device = open_accelerator(OwnKernels::yes);
  const ops::Selection compute(
      {device->handle(), {}, /*host_kernels=*/false, /*gpu_kernels=*/true, /*races=*/false});
  const auto inputs = ops::update_example({torch::empty({9000}, device->handle())},
                                          {{{1, 0.1}}, true, 0.9, 0.99, 1e-8}, {}, true);
  const auto update =
      std::apply([&](const auto&... given) { return compute.find(ops::update, given...); }, inputs);
  ASSERT_NE(update, nullptr);
  const torch::Tensor before = std::get<0>(inputs)[0].cpu().clone();
  for (const float last : {INFINITY, NAN, 1.0F}) {
    std::get<1>(inputs)[0].narrow(0, 8999, 1).fill_(last);
    EXPECT_EQ(std::apply(update, inputs).item<float>(), last == 1 ? 0 : 1);
    EXPECT_EQ(std::get<0>(inputs)[0].cpu().equal(before), last != 1);
    EXPECT_EQ(std::get<6>(inputs).item<float>(), last == 1 ? 4 : 3);
  }
}

}  // namespace
}  // namespace bench
