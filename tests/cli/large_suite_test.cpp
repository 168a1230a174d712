// `bench suite --large`, and the published figures beside a result.
#include "backends/ranks/ranks.h"
#include "base/host/host.h"
#include "bench/device/group.h"
#include "fake.h"
#include "results/compare/fields.h"

namespace bench::cli {
namespace {

using testing::ContainsRegex;

constexpr const char* kH100 = "NVIDIA H100 80GB HBM3";
constexpr double kTooSmallForLarge2 = 32;

class LargeSuite : public Cli {
 protected:
  LargeSuite() { install(kH100, kTooSmallForLarge2, 90); }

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

  install(kH100, kTooSmallForLarge2, 90);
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
  install(kH100, kTooSmallForLarge2, 90, 4);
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

/// On an H100 with all its memory, where fp8 is a quarter faster than bf16.
class LargeSuite2 : public LargeSuite {
 protected:
  LargeSuite2() { install_large(kH100, 79.1, 90); }

  void install_large(const std::string& name, double gibibytes, int64_t capability, size_t count = 1) {
    install(name, gibibytes, capability, count);
    fake.adjust = [this, sound = fake.adjust](Result& result) {
      Summary& summary = result.summary;
      const Spec& spec = result.spec;
      // Without the fake's noise, whose cycle would fall unevenly on the cases.
      summary.samples_per_s = fake.speed * static_cast<double>(spec.batch_size) *
                              (1 + 1e-6 * static_cast<double>(fake.requests.size() % 7)) *
                              (spec.precision == Precision::fp8 ? 1.25 : 1) *
                              (spec.suite == "large-2" ? gain : 1);
      sound(result);
      if (spec.model == "qwen")
        result.model.flops_per_sample = 3228437760 * spec.parameter<int64_t>("seq_len").value();
      if (spec.parameter<std::string>("preset") == "8b") result.model.flops_per_sample = 68488924233728;
      if (spec.model == "qwen" || spec.model == "llama") summary.tokens_per_s = 1024 * *summary.samples_per_s;
      if (fails && fails(spec)) result.status = Status::failed;
    };
  }

  std::string file(const std::string& name) const { return io::read_file(scratch.path(name), 1 << 20); }

  double gain = 1;
  std::function<bool(const Spec&)> fails;
};

TEST_F(LargeSuite2, JoinsLarge1WithAScoreOfItsOwn) {
  fake.speed = 1;
  ASSERT_EQ(bench("suite --large --json @h100"), 0) << err;
  ASSERT_EQ(fake.requests.size(), 3U * (8 + 5));
  EXPECT_THAT(
      mapped(std::span(fake.requests).subspan(8, 5),
             [](const Request& one) {
               return describe(one.spec, {"model", "preset", "engine", "precision", "batch_size",
                                          "checkpointing", "lora", "weights"});
             }),
      testing::ElementsAre("gpt2 preset=124m tuned bf16 batch_size=64", "resnet50 tuned bf16 batch_size=256",
                           "qwen preset=0.5b tuned bf16 batch_size=16 weights=bf16",
                           "llama preset=8b tuned bf16 batch_size=2 checkpointing=on lora=16 weights=bf16",
                           "qwen preset=0.5b tuned fp8 batch_size=16 weights=bf16"));
  // 2 * (8 * 4 * 128 * 64)^(1/4) = 45.25, and 2 * (64 * 256 * 16 * 2)^(1/4) = 53.82
  EXPECT_THAT(out, ContainsRegex("^Tuned score 45.3 [^\n]*large-1.*\nTuned score 53.8 [^\n]*suite large-2.\n"
                                 "In fp8, outside the score, qwen runs at 1.25x its speed in bf16."));
  EXPECT_THAT(file("h100"),
              ContainsRegex(R"("tuned_score":[^}]*"large-1","value":45.25.*"eager_score":[^}]*"large-1")"
                            R"(.*"large_2_score":[^}]*"large-2","value":53.8)"));
  ASSERT_EQ(bench("export @h100 --format json"), 0) << err;
  EXPECT_EQ(out.find("large_2_score"), out.rfind("large_2_score"));
  bench("accept --json @accepted");
  EXPECT_EQ(saved("accepted").size(), 24U);
}

TEST_F(LargeSuite2, NeedsFortyGigabytesAndBf16) {
  for (const auto& [gibibytes, capability, cases] :
       {std::tuple(39.3, 80, 12U), {31.3, 120, 8U}, {47.4, 75, 8U}, {44.3, 89, 13U}}) {
    install_large("some GPU", gibibytes, capability);
    EXPECT_EQ(bench("suite --large --repeat 1"), 0) << err;
    EXPECT_EQ(fake.requests.size(), cases) << gibibytes;
  }
  install_large("some GPU", 79.1, 90, 2);
  ASSERT_EQ(bench("suite --large --repeat 1 --device cuda:all"), 0) << err;
  for (const Request& one : fake.requests) EXPECT_TRUE(one.spec.suite == "large-1" || one.spec.ranks == 1);
  EXPECT_THAT(out, HasSubstr("in suite large-2"));
}

TEST_F(LargeSuite2, AFailureCostsOnlyItsOwnScoreAndIsResumed) {
  fake.speed = 1;
  fake.cpu = io::cpu_name();
  fails = [](const Spec& spec) { return spec.precision == Precision::fp8; };
  EXPECT_EQ(bench("suite --large"), 1);
  EXPECT_THAT(out,
              AllOf(HasSubstr("Tuned score 53.8"), HasSubstr("In fp8, outside the score, qwen failed.")));
  fails = [](const Spec& spec) { return spec.lora > 0; };
  EXPECT_EQ(bench("suite --large --json @h100"), 1);
  EXPECT_THAT(out, ContainsRegex("^Tuned score 45.3.*\nEager score 22.6.*\nNo large-2 score: llama failed."));
  EXPECT_THAT(file("h100"), AllOf(HasSubstr("tuned_score"), Not(HasSubstr("large_2_score"))));
  fails = nullptr;
  EXPECT_EQ(bench("suite --large --json @h100 --resume"), 0) << err;
  EXPECT_EQ(fake.requests.size(), 3U);
  EXPECT_THAT(file("h100"), HasSubstr("large_2_score"));
}

TEST_F(LargeSuite2, FilesAreComparedByThePartsThatBothHave) {
  fake.speed = 1;
  bench("suite --large --label h100 --json @h100");
  gain = 0.5;
  bench("suite --large --json @slower");
  EXPECT_EQ(bench("compare @h100 @slower --fail-slower 5% --vary precision"), 3) << err;
  EXPECT_THAT(out, AllOf(ContainsRegex("qwen tuned suite=large-2 +32.0 +16.0"),
                         ContainsRegex("qwen tuned suite=large-2 fp8 +40.0 +20.0"),
                         ContainsRegex("tuned score [^\n]*same.*large-2 score [^\n]*slower")));
  gain = 1;
  install_large("NVIDIA A100-SXM4-40GB", 39.3, 80);
  bench("suite --large --label a100 --json @a100");
  EXPECT_EQ(bench("compare @h100 @a100 --fail-slower 5%"), 0) << out;
  EXPECT_THAT(out,
              AllOf(HasSubstr("did not run it: A's fp8 case."), ContainsRegex("large-2 score [^\n]*same")));
  install_large("Tesla T4", 14.5, 75);
  bench("suite --large --label t4 --json @t4");
  for (const auto& [files, side] : {std::pair("@h100 @t4", "A"), {"@t4 @h100", "B"}}) {
    EXPECT_EQ(bench(fmt::format("compare {} --fail-slower 5%", files)), 0) << out;
    EXPECT_THAT(out, AllOf(HasSubstr(fmt::format("did not run it: {}'s suite large-2.", side)),
                           ContainsRegex("tuned score [^\n]*same"), Not(HasSubstr("qwen"))));
  }

  report::ResultFile cut = report::ResultFile::read(scratch.path("slower"));
  for (size_t i = cut.runs().size(); i-- > 0;) {
    if (cut.runs()[i].spec.suite == "large-2") cut.remove(i);
  }
  scratch.write("cut", cut.json());
  EXPECT_EQ(bench("compare @h100 @cut --fail-slower 5%"), 3) << "it was to run them\n" << out;
}

TEST_F(LargeSuite2, RanksThoseThatRanItBesideAnOlderFile) {
  const std::string old = "fixtures/f568279/large-suite.json";
  fake.speed = 0.5;
  bench("suite --large --label first --json @first");
  fake.speed = 0.25;
  gain = 4;
  bench("suite --large --label second --json @second");
  ASSERT_EQ(bench("compare @first @second", {old}), 0) << err;
  EXPECT_THAT(out,
              AllOf(Not(HasSubstr("not ranked")), HasSubstr("Ranked by the tuned score of suite large-1"),
                    HasSubstr("By the tuned score of suite large-2, which only 2 of them ran: Choose "
                              "second: it is 2.00x as fast as first")));
  ASSERT_EQ(bench("report @first @second -o @page.html", {old}), 0) << err;
  EXPECT_THAT(file("page.html"), HasSubstr("suite large-2"));
}

TEST_F(LargeSuite2, PublishedDecodersNeedTheSamePrecisionContextAndLora) {
  fake.speed = 1;
  const auto others = [&](const std::string& flags) {
    EXPECT_EQ(bench("--verbose --engine tuned --time 1 --model " + flags), 0) << err;
    return out;
  };
  EXPECT_THAT(others("qwen"),
              AllOf(HasSubstr("Qwen2.5-0.5B on the H100 SXM: 149,000"), Not(HasSubstr("164,000"))));
  EXPECT_THAT(others("qwen --precision fp8"),
              AllOf(HasSubstr("Qwen2.5-0.5B in fp8 on the H100 SXM: 164,000"), Not(HasSubstr("149,000"))));
  for (const char* other :
       {"qwen --seq_len 512", "qwen --lora 16", "qwen --checkpointing on", "gpt2 --precision fp8"})
    EXPECT_THAT(others(other), Not(HasSubstr("Others report"))) << other;
  install_large("NVIDIA GeForce RTX 4090", 23.5, 89);
  EXPECT_THAT(others("llama --preset 8b --lora 16 --weights bf16 --checkpointing on"),
              HasSubstr("LoRA on Llama 8B on the RTX 4090: 3,083"));
}

}  // namespace
}  // namespace bench::cli
