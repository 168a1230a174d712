// Every model through the real CUDA code, at its own size.
#include "bench/models/catalogue.h"
#include "dry_run.h"

namespace bench::cli {
namespace {

using testing::Contains;

struct Expected {
  std::string model;
  Precision precision;               // by default, on an H100
  std::vector<std::string> kernels;  // bench's own that the tuned step launches, beside the update
  size_t most_launches;              // of that step
  double most_gibibytes;             // of the tuned run
};

const std::vector<std::string> kDecoderKernels = {"add_norm_forward", "add_norm_backward", "cross_entropy",
                                                  "join_heads"};
const std::vector<std::string> kResNetKernels = {"batch_norm_forward", "batch_norm_backward",
                                                 "gather_pictures"};

std::vector<std::string> with(std::vector<std::string> kernels, const std::vector<std::string>& more) {
  kernels.insert(kernels.end(), more.begin(), more.end());
  return kernels;
}

// The limits are a few percent above what PyTorch 2.11 gives.
const std::vector<Expected> kExpected = {
    {"resnet", Precision::tf32, kResNetKernels, 165, 0.8},
    {"lenet",
     Precision::tf32,
     {"conv_pool_forward", "conv_pool_weight_gradient", "gather_pictures"},
     45,
     0.1},
    {"lstm", Precision::tf32, {"cross_entropy"}, 43, 0.32},
    {"mlp", Precision::tf32, {"mlp<", "mlp_totals"}, 11, 0.1},
    {"deep", Precision::tf32, {"mlp<", "mlp_totals"}, 11, 0.1},
    {"image", Precision::tf32, {"mlp<", "hash_grid_forward", "hash_grid_backward"}, 19, 0.1},
    {"pinn", Precision::tf32, {}, 670, 0.1},
    {"nerf", Precision::tf32, {"mlp<"}, 62, 0.1},
    {"gpt2", Precision::bf16, with(kDecoderKernels, {"bias_gelu_forward", "bias_gelu_backward"}), 310, 5.45},
    {"llama", Precision::bf16, with(kDecoderKernels, {"swiglu_forward", "swiglu_backward", "turn_heads"}),
     730, 8.5},
    {"qwen", Precision::bf16, with(kDecoderKernels, {"swiglu_forward", "swiglu_backward", "turn_heads"}), 600,
     13},
    {"resnet50", Precision::bf16, with(kResNetKernels, {"norm_pool_forward", "norm_pool_backward"}), 400,
     3.5},
    {"vit", Precision::bf16, {"add_norm_forward", "bias_gelu_backward", "gather_pictures"}, 310, 6}};

class DryModels : public DryRun {
 protected:
  /// Trains it in both engines, and gives the tuned run.
  Result train(const std::string& variables, const std::string& model, const std::string& flags) {
    const std::vector<Result> both =
        runs(variables,
             "--model " + model + " --data synthetic --engine eager,tuned --steps 2 --warmup 1 " + flags);
    EXPECT_THAT(both.at(1).optimisations, Contains("graph-replay"));
    for (const std::string& kernel :
         with(std::ranges::find(kExpected, model, &Expected::model)->kernels, {"update_weights"}))
      EXPECT_GT(log().count("bench::gpu::" + kernel), 0) << model << " lacks " << kernel << "\n" << out;
    for (const Result& run : both) EXPECT_NE(run.summary.attention, "math") << model;
    return both.at(1);
  }
};

TEST_F(DryModels, EachHasItsRow) {
  ASSERT_EQ(bench("verify --device cpu --precision fp32 --engine eager"),
            0);  // which lists them, and runs nothing
  for (const Model& model : catalogue())
    EXPECT_THAT(mapped(kExpected, &Expected::model), Contains(model.name));
}

class DryModel : public DryModels, public testing::WithParamInterface<Expected> {};

TEST_P(DryModel, TrainsInBothEnginesThroughItsKernels) {
  const Expected& expected = GetParam();
  const Result tuned = train("", expected.model, "--limit 8192");
  EXPECT_EQ(tuned.spec.precision, expected.precision);
  EXPECT_LE(log().step().size(), expected.most_launches);
  EXPECT_LE(gibibytes(tuned), expected.most_gibibytes);
  EXPECT_EQ(log().count("unaligned"), 0);
  EXPECT_EQ(log().count("add_rows") > 0, find_model(expected.model).reads == Reads::tokens);
}

INSTANTIATE_TEST_SUITE_P(Hopper, DryModel, testing::ValuesIn(kExpected),
                         [](const auto& test) { return test.param.model; });

using Target = std::pair<int, Precision>;  // with a compute capability

class DryPrecision : public DryModels, public testing::WithParamInterface<Target> {};

// Between them these two take products, convolutions and attention from the libraries.
TEST_P(DryPrecision, TrainsAConvolutionalNetworkAndADecoder) {
  const auto& [capability, precision] = GetParam();
  const std::string gpu = fmt::format("DRY_CC={}", capability);
  train(gpu, "resnet", "--limit 256 --precision " + to_string(precision));
  EXPECT_EQ(train(gpu, "gpt2", "--preset tiny --precision " + to_string(precision)).spec.precision,
            precision);
  const std::string type = to_string(precision == Precision::tf32 ? Precision::fp32 : precision);
  EXPECT_EQ(log().count("matmul " + type), log().count("matmul "));
  EXPECT_GT(log().count("matmul "), 0);
}

INSTANTIATE_TEST_SUITE_P(Architectures, DryPrecision,
                         testing::Values(Target(75, Precision::fp32), Target(80, Precision::tf32),
                                         Target(89, Precision::fp16), Target(120, Precision::bf16)),
                         [](const auto& test) {
                           return fmt::format("sm{}_{}", test.param.first, test.param.second);
                         });

TEST_F(DryModels, CheckpointingRepeatsAllButABlocksLastProductInLessMemory) {
  const std::string job =
      "--model gpt2 --data synthetic --engine tuned --steps 2 --warmup 1 --checkpointing ";
  const Result off = runs("", job + "off").at(0);
  const int64_t products = log().count("matmul ");
  EXPECT_EQ(off.model.flops_per_sample, int64_t{855'166'464} * 1024);  // as on a CPU
  const Result on = runs("", job + "on").at(0);
  EXPECT_THAT(on.optimisations, Contains("graph-replay"));
  EXPECT_EQ(log().count("matmul "), products + 12 * 3);
  EXPECT_LT(gibibytes(on), 0.75 * gibibytes(off));
  train("", "llama", "--preset tiny --dropout 0.1 --checkpointing on");
}

TEST_F(DryModels, LoraOnLlama8bFitsAGpuOf24Gigabytes) {
  // That is 22.35 GiB.
  const Result run = runs("DRY_GB=22",
                          "--model llama --preset 8b --lora 16 --weights bf16 --checkpointing on "
                          "--engine tuned --batch_size 2 --seq_len 2048 --steps 2 --warmup 1")
                         .at(0);
  EXPECT_THAT(run.optimisations, testing::IsSupersetOf({"graph-replay", "lora-linear", "linear-swiglu",
                                                        "linear-heads", "add-norm", "chunked-loss"}));
  EXPECT_EQ(run.model.trainable_parameters, 41'943'040);
  EXPECT_LE(gibibytes(run), 21);
}

TEST_F(DryModels, InferenceKeepsNoSecondCopyOfSixteenBitWeights) {
  const Result run = runs("",
                          "infer --model llama --preset 1b --weights bf16 --precision fp16 "
                          "--engine tuned --batch_size 1 --seq_len 64 --steps 2")
                         .at(0);
  EXPECT_LT(gibibytes(run), 1.5 * 2.3);  // the weights take 2.3
}

TEST_F(DryModels, TheRecipesCombine) {
  train("", "qwen",
        "--preset tiny --lora 8 --weights bf16 --sliding_window 16 --accumulate 2 --checkpointing on");
  EXPECT_EQ(log().count("matmul bf16"), log().count("matmul "));
  runs("",
       "--model qwen --preset tiny --data synthetic --engine eager,tuned --steps 2 --weights bf16 "
       "--accumulate 2");
  EXPECT_GT(log().count("bench::gpu::update_narrow_weights"), 0);
}

TEST_F(DryModels, FourAccumulatedBatchesLaunchFewerThanFourSteps) {
  for (const char* model : {"gpt2", "vit --limit 256", "qwen --preset 0.6b --weights bf16 --batch_size 1"}) {
    const std::string job =
        fmt::format("--model {} --data synthetic --engine tuned --steps 1 --warmup 1 --accumulate ", model);
    runs("", job + "1");
    const size_t step = log().step().size();
    runs("", job + "4");
    EXPECT_LT(log().step().size(), 4 * step) << model;
  }
}

TEST_F(DryModels, OddSizesArePaddedForTensorCores) {
  for (const char* job : {"infer --model gpt2", "--model lstm --limit 8192",
                          "--model gpt2 --preset tiny --intermediate_size 500"}) {
    runs("", fmt::format("{} --data synthetic --precision bf16 --engine tuned --steps 2", job));
    EXPECT_GT(log().count("matmul bf16"), 0) << job;
    EXPECT_EQ(log().count("unaligned"), 0) << job;
  }
}

TEST_F(DryModels, AResNetsGradientsAreNeitherCastNorAddedInPassesOfTheirOwn) {
  train("", "resnet", "--limit 8192 --precision bf16");
  EXPECT_LE(log().step().size(), 170U);
  EXPECT_EQ(log().count("CUDAFunctor_add<c10::BFloat16>"), 1);  // the first block's
}

TEST_F(DryModels, InFp8TheBlocksProductsAreInEightBits) {
  train("", "llama", "--num_layers 2 --precision fp8");
  EXPECT_EQ(log().count("matmul fp8"), 2 * 4 * 3);
  EXPECT_EQ(log().count("matmul bf16"), 3);
  EXPECT_EQ(log().count("find_amax"), 2 * (4 + 1));  // the weights', and attention's output's
  train("DRY_CC=89", "gpt2", "--preset tiny --seq_len 7 --precision fp8 --lora 8 --checkpointing on");
  train("DRY_CC=120", "qwen", "--preset tiny --seq_len 7 --precision fp8 --weights bf16 --accumulate 2");
}

TEST_F(DryModels, TheFusedMlpFitsAnRtx4090sSharedMemory) { train("DRY_CC=89", "mlp", "--limit 8192"); }

TEST_F(DryModels, TheSmallNetworksTrainInSixteenBits) {
  for (const char* model : {"lenet", "mlp", "lstm"}) train("", model, "--limit 8192 --precision bf16");
  EXPECT_EQ(log().count("lstm_cell_forward"), 2 * 35);
  EXPECT_LE(log().step().size(), 400U);
  train("", "lstm", "--limit 8192 --precision fp16");
  EXPECT_EQ(log().count("cudnnRNNForward"), 1);
}

}  // namespace
}  // namespace bench::cli
