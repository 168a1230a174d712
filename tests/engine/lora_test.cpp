// LoRA and weights in bf16, alone and with the other recipes. tests/peer holds them to peft.
#include "measure/verify/verify.h"
#include "support/runs.h"

namespace bench {
namespace {

Spec tuning_spec(const std::string& model, const std::string& engine, int64_t rank, WeightType weights) {
  Spec spec = small_spec(model, engine, "adamw");
  spec.lora = rank;
  spec.weights = weights;
  spec.lr = 1;  // it rises over 100 steps
  spec.epochs = 2;
  spec.limit = 12;
  spec.batch_size = 2;
  spec.accumulate = 2;
  return spec;
}

TEST(Lora, TrainsOnlyItsFactorsAndTheAccountKnowsTheirSize) {
  for (const char* name : {"gpt2", "llama", "qwen"}) {
    const Spec spec = tuning_spec(name, "tuned", 3, WeightType::bf16);
    const Result result = run_on_cpu(spec);
    const auto network = build_network(find_model(name), spec, {}, {.classes = 50});
    int64_t bytes = 0;
    int64_t trained = 0;
    for (const auto& item : network->named_parameters()) {
      EXPECT_EQ(item->requires_grad(), item.key().find(".lora_") != std::string::npos) << item.key();
      bytes += static_cast<int64_t>(item->nbytes());
      trained += item->requires_grad() ? item->numel() : 0;
    }
    EXPECT_EQ(result.model.trainable_parameters, trained) << name;
    const MemoryAccount memory = result.summary.memory.value();
    EXPECT_EQ(memory.weights, bytes) << name;
    EXPECT_EQ(memory.gradients, 4 * trained);
    EXPECT_EQ(memory.optimizer_state, 8 * trained);
    EXPECT_FALSE(result.has_note("unused_parameters"));
  }
}

TEST(Lora, FrozenWeightsGradientsAreNoFlops) {
  Spec spec = with_defaults({.threads = 2, .steps = 1}, "llama", find_model("llama").recipes.back());
  spec.data = "synthetic";
  const Result whole = run_on_cpu(spec);
  spec.lora = 2;
  const Result adapted = run_on_cpu(spec);
  // Each matrix loses a product of three, and the first q, k and v another. Their factors A lose one too.
  const int64_t vectors = 9 * int64_t{128};
  const int64_t first = int64_t{128} * (128 + 64 + 64) + 3 * int64_t{2} * 128;
  const int64_t saved = 2 * (whole.model.parameters - vectors) + 2 * vectors + 2 * first;
  EXPECT_EQ(adapted.model.flops_per_sample,
            whole.model.flops_per_sample + 64 * (6 * *adapted.model.trainable_parameters - saved));
}

TEST(Recipes, CombineInBothEnginesAndKeepTheFusedKernels) {
  for (const auto& [model, fused] : {std::pair("gpt2", "linear-gelu"), {"qwen", "linear-swiglu"}}) {
    for (const auto& [rank, weights] :
         {std::pair(3, WeightType::fp32), {3, WeightType::bf16}, {0, WeightType::bf16}}) {
      SCOPED_TRACE(fmt::format("{} {} {}", model, rank, to_string(weights)));
      const double tolerance = rank == 0 ? 5e-3 : 1e-4;
      const Result eager = run_on_cpu(tuning_spec(model, "eager", rank, weights));
      Spec spec = tuning_spec(model, "tuned", rank, weights);
      const Result tuned = run_on_cpu(spec);
      ASSERT_GT(loss_gap(run_on_cpu(frozen(spec)), eager), 10 * tolerance);
      EXPECT_THAT(tuned.step_loss, near(eager.step_loss, tolerance));
      if (!tuned.has_note("no_own_kernels")) {
        EXPECT_THAT(tuned.optimisations, testing::IsSupersetOf({fused, "chunked-loss", "add-norm"}));
      }
      spec.checkpointing = Checkpointing::on;
      EXPECT_EQ(run_on_cpu(spec).step_loss, tuned.step_loss);
      spec.engine = "eager";
      EXPECT_EQ(run_on_cpu(spec).step_loss, eager.step_loss);
    }
  }
}

TEST(Accelerator, RecipesTrainInAGraphAsOnACpu) {
  const ScopedVariable kernels("BENCH_GPU_KERNELS", "always");
  for (const auto& [model, rank, precision] : {std::tuple("gpt2", 3, Precision::bf16),
                                               {"qwen", 3, Precision::fp32},
                                               {"llama", 3, Precision::fp16},
                                               {"qwen", 0, Precision::bf16}}) {
    SCOPED_TRACE(fmt::format("{} {} {}", model, rank, precision));
    const double tolerance = precision == Precision::fp32 ? 1e-3 : 1e-2;
    Spec spec = tuning_spec(model, "eager", rank, WeightType::bf16);
    if (spec.model == "qwen") spec.parameters["sliding_window"] = 2;
    // At the adapters' rate, full training magnifies bf16's rounding beyond that even in plain LibTorch.
    if (rank == 0) spec.lr = 0.3;
    const Result expected = run_on_cpu(spec);
    ASSERT_GT(loss_gap(run_on_cpu(frozen(spec)), expected), 3 * tolerance);
    spec.engine = "tuned";
    spec.precision = precision;
    spec.checkpointing = Checkpointing::on;
    const Result result = run_on(*open_accelerator(OwnKernels::yes), spec);
    EXPECT_THAT(result.step_loss, near(expected.step_loss, tolerance)) << notes_of(result);
    EXPECT_THAT(result.optimisations,
                testing::IsSupersetOf({"graph-replay", rank > 0 ? "lora-linear" : "linear", "chunked-loss"}));
    EXPECT_FALSE(result.has_note("kernel_fault")) << notes_of(result);
    EXPECT_EQ(result.model.flops_per_sample, expected.model.flops_per_sample);
  }
}

TEST(Decoders, ASeedGivesTheSameWeightsForAnyThreadsAndType) {
  const auto embedding = [](int threads, WeightType type) {
    const int before = at::get_num_threads();
    at::set_num_threads(threads);
    torch::manual_seed(1);
    const auto network =
        build_network(find_model("llama"), tuning_spec("llama", "eager", 0, type), {}, {.classes = 20000});
    at::set_num_threads(before);
    return network->parameters()[0].detach();
  };
  const torch::Tensor wide = embedding(1, WeightType::fp32);
  EXPECT_TRUE(wide.to(torch::kBFloat16).equal(embedding(2, WeightType::bf16)));
  EXPECT_NEAR(wide.std().item<double>(), 0.02, 2e-4);
  EXPECT_GT(std::get<0>(at::_unique(wide.select(1, 0))).numel(), 19900);
}

}  // namespace
}  // namespace bench
