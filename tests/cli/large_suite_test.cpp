// `bench suite --large`, and the published figures beside a result.
#include "backends/ranks/ranks.h"
#include "bench/device/group.h"
#include "fake.h"

namespace bench::cli {
namespace {

using testing::ContainsRegex;

constexpr const char* kH100 = "NVIDIA H100 80GB HBM3";

class LargeSuite : public Cli {
 protected:
  LargeSuite() { install(kH100, 80, 90); }

  /// Tuned is twice as fast as eager, and every further GPU adds nine tenths of one.
  void install(const std::string& name, double gibibytes, int64_t capability, size_t count = 1) {
    fake.gpus = {std::vector(count, Gpu{name, static_cast<int64_t>(gibibytes * (1 << 30)), capability})};
    fake.adjust = [name](Result& result) {
      const Spec& spec = result.spec;
      Summary& summary = result.summary;
      result.machine.gpu = name;
      result.model.title = spec.model;
      *summary.samples_per_s *=
          (spec.tuned() ? 2 : 1) * (spec.ranks > 1 ? 0.9 * static_cast<double>(spec.ranks) : 1);
      if (spec.model != "gpt2") return;
      result.model.flops_per_sample = 855166464 * spec.parameter<int64_t>("seq_len").value();
      summary.tokens_per_s = 1024 * *summary.samples_per_s;
    };
  }
};

TEST_F(LargeSuite, HasAScoreForEachEngineInWhicheverSixteenBits) {
  ASSERT_EQ(bench("suite --large --json @h100"), 0) << err;
  EXPECT_EQ(fake.requests.size(), 24U);
  EXPECT_EQ(spec().precision, Precision::bf16);
  // 100 * (8 * 4 * 128 * 64)^(1/4) = 2262.7
  EXPECT_THAT(out, ContainsRegex("^Tuned score 4,5[23]0 [^\n]*suite large-1.*\nEager score 2,260 "));
  EXPECT_THAT(out, Not(HasSubstr("ratio"))) << "of one model to another";
  EXPECT_THAT(io::read_file(scratch.path("h100"), 1 << 20),
              ContainsRegex("\"tuned_score\":.*\"eager_score\":"));
  install("Tesla T4", 14.5, 75);
  fake.speed = 10;
  ASSERT_EQ(bench("suite --large --json @t4"), 0) << "it fits in 16 GB\n" << err;
  EXPECT_EQ(spec().precision, Precision::fp16);
  ASSERT_EQ(bench("compare @t4 @h100"), 0) << err;
  EXPECT_THAT(out, ContainsRegex("\n  gpt2 eager +80.* 10.0x"));
  bench("compare @t4 @h100 --verbose");
  EXPECT_THAT(out,
              ContainsRegex("\ntuned score .* 10.000 .*\neager score .*precision: fp16 in A, bf16 in B"));
  bench("suite --json @plain");
  EXPECT_THAT(err, HasSubstr("'bench suite --large'"));
  EXPECT_EQ(spec().suite, "1");
  expect_refusal("compare @plain @t4", "never compared");
}

TEST_F(LargeSuite, AStoredRunAboveThePeakIsInNoComparisonOrRanking) {
  const auto sound = fake.adjust;
  const auto run_at = [&](double mfu, const std::string& name) {
    fake.adjust = [&](Result& result) {
      sound(result);
      result.summary.attention = "cudnn";
      if (result.spec.model == "gpt2") *result.summary.samples_per_s *= mfu * 989e12 / 875.7e9 / 1600;
    };
    bench("suite --large --label " + name + " --json @" + name);
  };
  run_at(0.4, "sound");
  run_at(0.3, "slower");
  run_at(2.76, "impossible");
  EXPECT_EQ(bench("compare @sound @impossible --fail-slower 5% --verbose"), 2);
  EXPECT_THAT(out, AllOf(ContainsRegex("gpt2 [^\n]* tuned [^\n]* - [^\n]*above the GPU's peak in B"),
                         Not(ContainsRegex("\ntuned score")), HasSubstr("Gate not decided")));
  ASSERT_EQ(bench("compare @sound @slower @impossible --format json"), 0) << err;
  EXPECT_THAT(out, HasSubstr("\"reason\": \"gpt2 exceeds the GPU's peak\""));
}

TEST_F(LargeSuite, ACaseThatDoesNotFitIsShownAndRaisesNoScore) {
  bench("suite --large --label big --price 9 --json @big");
  install("small", 4, 86);
  EXPECT_EQ(bench("suite --large --label small --price 0.1 --json @small"), 1);
  EXPECT_THAT(out, AllOf(ContainsRegex("No tuned score: gpt2 does not fit in memory"),
                         Not(HasSubstr("Tuned score"))));
  EXPECT_THAT(err, AllOf(HasSubstr("a suite's batches are fixed"), Not(HasSubstr("--batch_size"))));

  install(kH100, 80, 90);
  fake.adjust = [sound = fake.adjust](Result& result) {  // found out only by running, and in one engine
    sound(result);
    if (result.spec.model != "llama" || result.spec.tuned()) return;
    result.status = Status::failed;
    result.notes = {{kOutOfMemory, "it ran out"}};
  };
  EXPECT_EQ(bench("suite --large --label tight --price 3 --json @tight"), 1);
  EXPECT_THAT(out, ContainsRegex("Tuned score 4,52.*\nNo eager score: llama does not fit in memory."));
  bench("compare @big @small @tight");
  EXPECT_THAT(
      out,
      ContainsRegex(
          "^Rent tight: .*small is not ranked.*By the eager score of suite large-1 instead: Choose big"));
  bench("compare @big @small @tight --verbose");
  EXPECT_THAT(out, ContainsRegex("\nChoose tight: .*tuned score of suite large-1. But small is not ranked.\n"
                                 "Choose big: it alone .*eager score.* But small and tight are not ranked"));
}

TEST_F(LargeSuite, SeveralGpusAddScalingOutsideTheScores) {
  bench("suite --large --json @one");
  install(kH100, 80, 90, 4);
  ASSERT_EQ(bench("suite --large --device cuda:all --json @four"), 0) << err;
  if (!mpi_problem().empty()) {
    EXPECT_THAT(err, HasSubstr("scaling over the 4 GPUs is left out"));
    return;
  }
  EXPECT_EQ(fake.requests.size(), 30U);
  EXPECT_EQ(to_string(fake.requests.at(9).spec.device), "cuda:0+1+2+3");
  EXPECT_THAT(
      out,
      ContainsRegex(
          "Tuned score 4,5[23]0.*Scaling of gpt2 over 4 GPUs: 3.[56].x one GPU, an efficiency of (89|9.)%"));
  ASSERT_EQ(bench("suite --large --device cuda:2 --json @third"), 0) << err;
  EXPECT_EQ(fake.requests.size(), 24U);
  ASSERT_EQ(bench("compare @third @four"), 0) << err;
  EXPECT_THAT(out, AllOf(ContainsRegex("\n  tuned score .*same"), Not(HasSubstr("missing"))));

  fake.adjust = [sound = fake.adjust](Result& result) {
    sound(result);
    result.machine.gpu_count = 4;
    if (result.spec.ranks > 1) *result.summary.samples_per_s /= 2;
  };
  bench("suite --large --label slow-links --json @slow");
  bench("compare @one @slow --price 2,4");
  EXPECT_THAT(out,
              ContainsRegex("^Rent slow-links: the same work costs 50% less.*On slow-links: its GPUs scale "
                            "poorly together.*for 1 GPU of each machine, at its share of the price"));
}

TEST_F(LargeSuite, OnACpuItSaysHowLongItWouldTake) {
  fake.gpus = {.problem = "no driver"};
  // At half of 5 TFLOP/s: 2 engines x 3 rounds x (12 x 2.80 + 13 x 1.67 + 15 x 1.24 + 12 x 2.69 s).
  // At a quarter: 6 x (11 x 5.60 + 12 x 3.34 + 13 x 2.49 + 11 x 5.39 s).
  expect_refusal("suite --large",
                 "NOT ON A GPU: no driver, and on this CPU the large suite takes 11 min to 19 min");
  EXPECT_EQ(bench("suite --large --device cpu --force"), 0) << err;
  EXPECT_EQ(fake.requests.size(), 24U);
  EXPECT_EQ(bench("suite --large --quick --device cpu"), 0) << err;
  EXPECT_THAT(out, HasSubstr("in suite large-1-quick."));
}

TEST_F(LargeSuite, PublishedFiguresStandOnlyBesideTheSameWorkOnTheSameGpu) {
  fake.speed = 25;
  const std::string job = "--verbose --model gpt2 --engine tuned --time 1 --precision ";
  bench(job + "bf16");
  EXPECT_THAT(out, ContainsRegex(
                       "published +by others, for GPT-2 124M on the H100 SXM: 468,000 tokens/s a GPU; "
                       "ours is 409,600, 88% of that. From KellerJordan.*llm.c in bf16.*hand-written CUDA"));
  EXPECT_THAT(out, HasSubstr("Others report 468,000"));
  bench("suite --large --verbose");
  EXPECT_THAT(
      out,
      ContainsRegex("Published by others, for GPT-2 124M .*4[34]% of that \\(eager\\), and .*\\(tuned\\)"));
  bench("devices --ranks 1");
  EXPECT_THAT(out,
              ContainsRegex("by others, for H100 SXM: 989 TFLOP/s at its peak; ours is 1% of that in bf16"));
  for (const std::string& other : {job + "fp32", job + "bf16 --seq_len 512", "infer " + job + "bf16"}) {
    ASSERT_EQ(bench(other), 0) << err;
    EXPECT_THAT(out, Not(ContainsRegex("by others|Others report"))) << other;
  }
  for (const char* gpu :
       {"NVIDIA GeForce RTX 4090 Laptop GPU", "NVIDIA H100 80GB HBM3 MIG 3g.40gb", "NVIDIA Z9"}) {
    install(gpu, 80, 90);
    for (const std::string& command : {job + "bf16", std::string("devices --ranks 1")}) {
      bench(command);
      EXPECT_THAT(out, AllOf(HasSubstr("bench lists no "), Not(HasSubstr("% of that")))) << gpu;
    }
  }
}

}  // namespace
}  // namespace bench::cli
