#include <cstring>

#include "data/readers/safetensors.h"
#include "ranks.h"

namespace bench::cli {
namespace {

using ShardedRanks = Ranks;

// Batches of 5 divide by neither 2 nor 3, and each epoch's last has one sample, so some ranks have none.
constexpr const char* kDecoder =
    "./bench --preset tiny --num_layers 3 --hidden_size 24 --num_heads 2 --seq_len 8 --data synthetic "
    "--device cpu "
    "--threads 1 --batch_size 5 --limit 46 --epochs 2 --lr 0.02 --warmup 1 --quiet ";

/// The largest difference between two files of float32 weights with the same tensors.
double weight_gap(const io::Path& one, const io::Path& other) {
  const io::StoredTensors ours = io::read_safetensors(one);
  const io::StoredTensors theirs = io::read_safetensors(other);
  double gap = ours.size() == theirs.size() ? 0 : INFINITY;
  for (const auto& [name, tensor] : ours) {
    if (tensor.dtype != "F32" || tensor.shape != theirs.at(name).shape) return INFINITY;
    for (size_t at = 0; at < tensor.bytes.size(); at += sizeof(float)) {
      std::array<float, 2> values{};
      std::memcpy(values.data(), &tensor.bytes[at], sizeof(float));
      std::memcpy(&values[1], &theirs.at(name).bytes[at], sizeof(float));
      const double difference = std::abs(values[0] - values[1]);
      if (!(difference <= gap)) gap = std::isnan(difference) ? INFINITY : difference;
    }
  }
  return gap;
}

TEST_F(ShardedRanks, MatchOneRankOverTwentyStepsAndSaveTheSameWeights) {
  const std::string job = std::string(kDecoder) + "--model llama ";
  ASSERT_EQ(
      shell(job + "--json one --save one.safetensors && " + job + "--lr 1e-30 --save start.safetensors"), 0)
      << out;
  const Result one = saved("one").at(0);
  ASSERT_EQ(one.step_loss.size(), 20U);
  EXPECT_GT(weight_gap(scratch.path("start.safetensors"), scratch.path("one.safetensors")), 1e-2);
  for (const char* way :
       {"--ranks 2 --shard optimizer --engine eager", "--ranks 3 --shard optimizer --engine tuned",
        "--ranks 2 --shard full --engine tuned", "--ranks 3 --shard full --engine eager"}) {
    ASSERT_EQ(shell("rm -f r w.safetensors;" + job + way + " --json r --save w.safetensors"), 0) << out;
    expect_the_same_training(one, saved("r").at(0), 2e-5);
    EXPECT_LT(weight_gap(scratch.path("w.safetensors"), scratch.path("one.safetensors")), 1e-4) << way;
  }
}

TEST_F(ShardedRanks, CombineWithLoraCheckpointingAndAccumulation) {
  const std::string job =
      std::string(kDecoder) +
      "--model qwen --lm_head untied --lora 0,2 --checkpointing on --accumulate 2 --engine tuned ";
  ASSERT_EQ(shell(job + "--json one && " + job + "--ranks 3 --shard full --json r"), 0) << out;
  for (size_t lora = 0; lora < 2; ++lora)
    expect_the_same_training(saved("one").at(lora), saved("r").at(lora), 2e-5);
}

TEST_F(ShardedRanks, TakeANetworkWithoutBlocks) {
  ASSERT_EQ(shell("$B --ranks 1 --engine tuned --batch_size 35 --limit 71 --epochs 2 --json one --save "
                  "one.safetensors &&"
                  "$B --ranks 3 --engine tuned --batch_size 35 --limit 71 --epochs 2 --json r --save "
                  "w.safetensors --shard full"),
            0)
      << out;
  expect_the_same_training(saved("one").at(0), saved("r").at(0), 2e-5);
  EXPECT_LT(weight_gap(scratch.path("w.safetensors"), scratch.path("one.safetensors")), 1e-5);
  EXPECT_TRUE(saved("r")[0].has_note("no_blocks"));
}

TEST_F(ShardedRanks, InSixteenBitsSendHalfTheBytesAndSaveFloat32) {
  const std::string job = std::string(kDecoder) + "--model llama --ranks 2 --engine tuned ";
  ASSERT_EQ(
      shell(job + "--shard full --precision fp32,bf16 --json r && " + job +
            "--exchange fp32,bf16 --json whole && " + job +
            "--shard full --precision bf16 --save w.safetensors && " + job + "--save whole.safetensors"),
      0)
      << out;
  for (const char* file : {"r", "whole"}) {
    const std::vector<Result> runs = saved(file);
    EXPECT_EQ(runs.at(1).spec.exchange, WeightType::bf16);
    EXPECT_THAT(runs[1].step_loss, testing::Pointwise(testing::DoubleNear(0.01), runs[0].step_loss));
    for (size_t kind = runs[0].spec.shards() ? 1 : 0; kind < runs[0].collectives.size(); ++kind) {
      const Traffic& narrow = runs[1].collectives.at(kind);
      EXPECT_NEAR(static_cast<double>(narrow.bytes) / static_cast<double>(runs[0].collectives[kind].bytes),
                  0.5, 0.01);
      EXPECT_GT(narrow.bus_bytes_per_s, 0);
      EXPECT_LE(narrow.wait_s, *runs[1].summary.comm_s);
      EXPECT_TRUE(narrow.wait_s > 0 || !runs[1].spec.shards())
          << "only buckets can end during the backward pass";
    }
  }
  EXPECT_EQ(saved("r")[0].collectives.size(), 3U);
  EXPECT_LT(weight_gap(scratch.path("w.safetensors"), scratch.path("whole.safetensors")), 0.1);
  EXPECT_THAT(out, testing::ContainsRegex("all-gather: waited .* a step, at .*B/s of bus bandwidth"));
}

TEST_F(ShardedRanks, EndAsOthersDoWhenOneIsInterruptedDiesOrHangs) {
  const std::string job =
      replace_all(kDecoder, "--quiet", "") + "--model llama --ranks 2 --shard full --epochs 1000000";
  EXPECT_EQ(disturb(job + " --save w.safetensors", "TERM", 1), 130) << out;
  EXPECT_EQ(io::read_safetensors(scratch.path("w.safetensors")).size(), 2 + 3 * 9U);
  EXPECT_EQ(disturb("rm log r;" + job, "KILL", 1), 1);
  expect_ended_by("rank 1 of llama");
  EXPECT_EQ(disturb("rm log r;" + job, "STOP", 1), 1);
  expect_ended_by("rank 1 did not answer");
}

// So long a run has the first rank measure the CPU, which takes over a second.
TEST_F(ShardedRanks, WaitWhileTheFirstEstimatesALongRun) {
  shell(replace_all(kDecoder, "--quiet", "") +
        "--model llama --ranks 2 --shard full --epochs 1000000 --timeout 1 > log 2>&1 & job=$!;"
        "await '^    2 \\|^error' log; kill -TERM $job; wait $job; cat log");
  EXPECT_THAT(out, AllOf(HasSubstr("\n    2 "), Not(HasSubstr("did not answer"))));
}

TEST_F(ShardedRanks, AreRefusedWhereNothingIsExchanged) {
  expect_refusal("--device cpu --shard full", "--shard is for several ranks");
  expect_refusal("--device cpu --exchange bf16", "--exchange is for several ranks");
  expect_refusal("--device cpu --ranks 2 --independent --shard optimizer", "exchange nothing");
  expect_refusal("--device cpu --ranks 2 --shard most", "none, optimizer or full");
  expect_refusal("--device cpu --ranks 2 --model image --shard optimizer --pictures @p", "whole model");
  expect_refusal("infer --device cpu --ranks 2 --shard full", "is for training");
}

}  // namespace
}  // namespace bench::cli
