// bench's commands through the real CUDA code.
#include "dry_run.h"
#include "results/suite.h"
#include "support/export.h"

namespace bench::cli {
namespace {

using testing::Contains;
using testing::ContainsRegex;

constexpr const char* kH100 = "DRY_NAME='NVIDIA H100 80GB HBM3'";

TEST_F(DryRun, TheLargeSuiteFitsAT4) {
  const std::vector<Result> all = runs("DRY_CC=75 DRY_GB=15 DRY_REPLAY_MS=100", "suite --large --repeat 1");
  ASSERT_EQ(all.size(), 8U);
  for (const Result& run : all) {
    EXPECT_EQ(run.spec.precision, Precision::fp16);
    EXPECT_LT(gibibytes(run), 13) << run.spec.model << " leaves no room for cuDNN's workspaces";
  }
}

TEST_F(DryRun, TheSecondLargeSuiteFitsFortyGigabytes) {
  for (const Suite::Entry& entry : kSecondLargeSuite.entries) {
    if (entry.model == "llama") continue;  // which another test fits into 24
    const std::string job = fmt::format(
        "--model {} --engine tuned --batch_size {} --data synthetic --steps 2 --warmup 1 {} --precision {}",
        entry.model, entry.batch_size, join(entry.flags, " "), entry.in_fp8 ? "bf16,fp8" : "bf16");
    for (const Result& run : runs("DRY_GB=39", job)) {
      EXPECT_EQ(run.spec.batch_size, entry.batch_size);
      EXPECT_LT(gibibytes(run), 30) << job;
    }
  }
}

TEST_F(DryRun, InferenceIsOneGraphWithoutAnUpdate) {
  for (const char* model : {"resnet", "gpt2 --preset tiny"}) {
    const auto both = runs(
        "",
        fmt::format("infer --model {} --data synthetic --limit 512 --engine eager,tuned --steps 3", model));
    EXPECT_THAT(both.at(1).optimisations, Contains("graph-replay"));
    EXPECT_GT(log().step().size(), 20U);
    EXPECT_EQ(log().count("update_weights"), 0);
  }
}

TEST_F(DryRun, AProfileHasItsLayers) {
  for (const Result& run :
       runs("", "profile --model resnet --data synthetic --limit 512 --engine eager,tuned --steps 8"))
    EXPECT_THAT(mapped(run.layers, &LayerTime::name), Contains("layer4"));
}

TEST_F(DryRun, TheLargestBatchFillsTheMemory) {
  const Result run =
      runs("DRY_GB=3", "--model resnet --data synthetic --limit 8192 --batch_size max --steps 2").at(0);
  EXPECT_GT(gibibytes(run), 2);
  EXPECT_EQ(
      on_gpu("DRY_GB=3", fmt::format("--model resnet --data synthetic --limit 8192 --batch_size {} --steps 2",
                                     run.spec.batch_size * 5 / 4)),
      1);
  EXPECT_THAT(out, HasSubstr("memory"));
}

TEST_F(DryRun, TwoGpusExchangeGradientsInsideTheGraph) {
  const auto both =
      runs("DRY_GPUS=2",
           "--model resnet --data synthetic --limit 512 --device cuda:all --engine eager,tuned --steps 3");
  for (const Result& run : both) {
    EXPECT_THAT(mapped(run.ranks, &RankResult::device), testing::ElementsAre("cuda:0", "cuda:1"));
    EXPECT_THAT(run.optimisations, Contains("nccl-buckets"));
  }
  EXPECT_GT(log().count("ncclAllReduce"), 1);
}

TEST_F(DryRun, ShardedRanksGatherAndScatterInSixteenBitsInsideTheGraph) {
  for (const Result& run :
       runs("DRY_GPUS=3",
            "--model gpt2 --preset tiny --data synthetic --device cuda:all --shard optimizer,full "
            "--engine eager,tuned --checkpointing on --accumulate 2 --steps 3"))
    EXPECT_THAT(run.optimisations, Contains("nccl-shards"));
  // 9 is ncclBfloat16. Each batch scatters four blocks, the embeddings and the vectors.
  EXPECT_EQ(log().count("ncclReduceScatter type=9"), 2 * 6);
  EXPECT_EQ(log().count("ncclAllGather type=9"), 1 + 4 + 3 * 2);
  EXPECT_EQ(
      on_gpu("DRY_GPUS=2", "--model lstm --data synthetic --device cuda:all --shard optimizer --steps 2"), 2);
  EXPECT_THAT(out, HasSubstr("cannot divide a recurrent layer"));
}

TEST_F(DryRun, Llama8bTrainsFullyShardedOnEightGpus) {
  const Result run =
      runs("DRY_GPUS=8 DRY_GB=79",
           "--model llama --preset 8b --device cuda:all --shard full --engine tuned --batch_size 16 "
           "--steps 2 --warmup 1 --timeout 600")
          .at(0);
  EXPECT_EQ(run.ranks.size(), 8U);
  EXPECT_THAT(run.optimisations,
              testing::IsSupersetOf({"graph-replay", "linear", "add-norm", "chunked-loss"}));
  EXPECT_EQ(log().count("ncclAllGather"), 3 + 32 + 30);
  EXPECT_LT(gibibytes(run), 45);
  for (const RankResult& rank : run.ranks) EXPECT_LT(rank.peak_memory_bytes, int64_t{3} << 30);
}

TEST_F(DryRun, AnExportedModelGetsAGraphAndOurKernels) {
  scratch.write("mine.pt2", zipped(exported_classifier()));
  EXPECT_EQ(runs("", "--model mine.pt2 --engine eager,tuned --steps 3").at(1).spec.precision,
            Precision::tf32);
  EXPECT_EQ(log().count("bench::gpu::batch_norm_forward"), 1);
}

TEST_F(DryRun, AnExportsNeedlessMaskDoesNotCostFusedAttention) {
  scratch.write("mine.pt2", zipped(exported_attention(Mask::nothing)));
  for (const Result& run : runs("", "--model mine.pt2 --engine eager,tuned --precision bf16 --steps 3")) {
    EXPECT_EQ(run.summary.attention, "cudnn");
    EXPECT_FALSE(run.has_note("unfused_attention"));
  }
}

TEST_F(DryRun, AnExportsGroupedKeysGetTheModulesBackend) {
  scratch.write("mine.pt2", zipped(exported_attention(Mask::later_tokens, "transformers", /*copied_at=*/2)));
  const auto backends = [&](const std::string& flags) {
    return mapped(runs("", "--model mine.pt2 --engine eager,tuned --steps 3 --precision " + flags),
                  [](const Result& run) { return run.summary.attention.value_or(""); });
  };
  EXPECT_THAT(backends("bf16"), testing::ElementsAre("cudnn", "cudnn"));
  EXPECT_THAT(backends("tf32"), testing::ElementsAre("math", "efficient"))
      << "no fused one shares float32 keys";
}

TEST_F(DryRun, AttentionThatIsNotFusedIsAWarning) {
  // No fused backend takes a mask whose last stride is 0.
  scratch.write("mine.pt2", zipped(exported_attention(Mask::last_queries)));
  EXPECT_EQ(runs("", "--model mine.pt2 --precision bf16 --steps 3").at(0).summary.attention, "math");
  EXPECT_THAT(out, HasSubstr("warning: attention ran on LibTorch's math backend"));
}

TEST_F(DryRun, AnImpossibleSpeedIsSavedButNotShown) {
  const Result run =
      runs(kH100, "--model gpt2 --num_layers 1 --engine tuned --steps 200 --log-every 100").at(0);
  EXPECT_GT(run.summary.mfu, 2);
  EXPECT_THAT(out, AllOf(ContainsRegex("warning: the rate exceeds the peak of the NVIDIA H100"),
                         HasSubstr("The speed is withheld"),
                         Not(ContainsRegex("[0-9] (samples|tokens|GFLOP)/s|MFU"))));
}

TEST_F(DryRun, ImpossibleCeilingsAreNotStored) {
  std::filesystem::create_directories(io::cache_dir());
  EXPECT_EQ(on_gpu(kH100, "devices --ranks 1 --threads 1"), 0) << out;
  EXPECT_THAT(out, HasSubstr("a rate of cuda:0 exceeds its peak"));
  EXPECT_EQ(shell("grep -rl H100 \"$BENCH_CACHE\""), 1) << out;
}

TEST_F(DryRun, VerifyAndHealthFindThatItComputesNothing) {
  EXPECT_EQ(on_gpu("", "verify --model lenet --precision tf32"), 1);
  EXPECT_THAT(out, HasSubstr("0 passed, 4 failed"));
  EXPECT_EQ(on_gpu(std::string(kH100) + " DRY_GB=8", "health --time 1 --verbose"), 1);
  EXPECT_THAT(out, AllOf(ContainsRegex("failed +published rate: the rate exceeds"),
                         Not(ContainsRegex("passed +(heat|memory rate)"))));
}

TEST_F(DryRun, ASystemsCudnnReplacesNoPartOfPyTorchs) {
  ASSERT_EQ(shell("mkdir system; for part in graph ops cnn adv heuristic engines_precompiled "
                  "engines_runtime_compiled;"
                  "do ln -s \"$BENCH_OLD_CUDNN\" system/libcudnn_$part.so.9; done"),
            0);
  const Result run = runs("LD_LIBRARY_PATH=$PWD/system LD_DEBUG=files LD_DEBUG_OUTPUT=loaded",
                          "--model lenet --data synthetic --limit 256 --steps 2")
                         .at(0);
  EXPECT_NE(run.machine.cudnn, "9.1.0");
  ASSERT_EQ(shell("grep -h 'calling init.*libcudnn_' loaded.*"), 0);
  EXPECT_THAT(out, AllOf(HasSubstr("libcudnn_engines_precompiled"), Not(HasSubstr("system/"))));
}

TEST_F(DryRun, ACudnnOlderThanLibTorchsIsRefused) {
  const std::string old = "LD_PRELOAD=$BENCH_OLD_CUDNN:$LD_PRELOAD";
  const std::string job = "--model mlp --limit 4096 --steps 2";
  EXPECT_EQ(on_gpu(old, job), 2);
  EXPECT_THAT(out, testing::MatchesRegex(
                       "bench: this LibTorch was built for cuDNN 9[0-9.]+, but 9.1.0 is loaded; [^\n]*\n"));
  EXPECT_EQ(on_gpu(old + " PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK=1", job), 0) << out;
}

// Its checks of values fail there, but each part must run.
TEST_F(DryRun, AcceptTakesTwoGpusThroughEveryPart) {
  EXPECT_EQ(on_gpu(std::string(kH100) + " DRY_GB=16 DRY_GPUS=2 DRY_REPLAY_MS=50",
                   "accept --quick --time 0.5 --json r -o page"),
            1)
      << out;
  const report::ResultFile file = report::ResultFile::read(scratch.path("r"));
  const HealthReport& report = file.health().value();
  EXPECT_TRUE(report.disk && !report.interrupted) << out;
  EXPECT_THAT(report.names_of(Outcome::unread), testing::IsSupersetOf({"NVLink", "peer access"})) << out;
  EXPECT_EQ(std::ranges::count(file.runs(), 2, [](const Result& run) { return run.spec.ranks; }), 4) << out;
}

}  // namespace
}  // namespace bench::cli
