#include <nlohmann/json.hpp>

#include "backends/ranks/ranks.h"
#include "cli/commands.h"
#include "fake.h"

namespace bench::cli {
namespace {

using Json = nlohmann::json;

class PlanCommand : public Cli {
 protected:
  Json report(const std::string& flags) {
    EXPECT_EQ(bench("plan --format json " + flags), 0) << err;
    return Json::parse(out);
  }
  /// Where the flags leave one.
  Json only_plan(const std::string& flags) {
    const Json plans = report("--lora 0 --checkpointing off --shard none " + flags)["plans"];
    EXPECT_EQ(plans.size(), 1U) << flags;
    return plans.at(0);
  }

  /// A result in which a rank of the 135m Llama computed for a second a step.
  void measure(const std::string& name, const std::string& gpu, int64_t ranks = 1,
               double bus_bytes_per_s = 0) {
    fake.gpus = {{{"any", int64_t{80} << 30, 90}}};
    ASSERT_EQ(bench("--model llama --engine tuned --json @base"), 0) << err;
    Result run = saved("base").at(0);
    run.spec.ranks = ranks;
    run.spec.batch_size = 8 * ranks;
    run.machine = {.gpu = gpu, .gpu_memory_bytes = int64_t{48} << 30, .gpu_count = ranks};
    run.model = {.parameters = 134'515'008, .vocabulary = 49152};
    const auto samples = static_cast<double>(8 * ranks);
    run.summary = {.samples = 80 * ranks,
                   .steps = 10,
                   .samples_per_s = samples,
                   .tokens_per_s = 1024 * samples,
                   .train_s = 10};
    if (ranks > 1) run.collectives = {{Collective::all_reduce, 10, 1'000'000'000, 0, 1, bus_bytes_per_s}};
    report::ResultFile file;
    file.add(run);
    scratch.write(name, file.json());
    fake.requests.clear();
  }
};

TEST_F(PlanCommand, Llama8bNeedsLoraOnOneH100AndShardingOnEight) {
  const Json all = report("--model llama --preset 8b --gpus 8,1 --tokens 1B --price $2.50");
  EXPECT_TRUE(fake.requests.empty());
  EXPECT_EQ(all["parameters"], 8'030'261'248);
  ASSERT_EQ(all["plans"].size(), 4 + 10U);
  const double cheapest = all["plans"][all["cheapest"].get<size_t>()]["cost"];
  for (const Json& plan : all["plans"]) {
    EXPECT_EQ(plan["fits"], plan["lora"] > 0 || plan["shard"] != "none") << plan;
    EXPECT_EQ(plan["hours"].is_null(), !plan["fits"]);
    if (!plan["fits"]) continue;
    EXPECT_LT(plan["memory_bytes"], all["gpu_memory_bytes"]);
    EXPECT_NEAR(plan["cost"], 2.5 * plan["gpus"].get<double>() * plan["hours"].get<double>(), 1e-9);
    EXPECT_NEAR(plan["hours"].get<double>() * plan["tokens_per_s"].get<double>() * 3600, 1e9, 1);
    EXPECT_LT(plan["hours_range"]["low"], plan["hours"]);
    EXPECT_GE(plan["cost"], 0.98 * cheapest);
  }
  EXPECT_EQ(all["plans"][0]["gpus"], 1);
}

TEST_F(PlanCommand, ItOpensWithTheCheapestAndEndsWithACommandThatIsTaken) {
  if (!mpi_problem().empty()) GTEST_SKIP() << mpi_problem();
  ASSERT_EQ(bench("plan --model llama --preset 8b --seq_len 4096 --lora 0 --gpus 1,8 --price $2.50"), 0)
      << err;
  EXPECT_THAT(out,
              testing::ContainsRegex(
                  "^The cheapest that fits is full training.* on 8 x H100 SXM.*estimated .* hours and \\$"));
  Arguments words = words_of(out.substr(out.rfind("  bench "), out.size() - out.rfind("  bench ") - 1));
  fake.gpus = {std::vector<Gpu>(8, {"NVIDIA H100 80GB HBM3", int64_t{79} << 30, 90})};
  words.back() = scratch.path("r");
  ASSERT_EQ(bench("", {words.begin() + 1, words.end()}), 0) << err;
  EXPECT_TRUE(spec().shards() && spec().tuned() && spec().ranks == 8 && spec().lora == 0);
  EXPECT_EQ(spec().parameter<int64_t>("seq_len"), 4096);
}

TEST_F(PlanCommand, ItsCommandSurvivesAnyFolderNameAndWidth) {
  const std::string folder = scratch.path("it's a --model $HOME; x");
  scratch.write("it's a --model $HOME; x/config.json", R"({"model_type": "gpt2"})");
  columns = 40;
  ASSERT_EQ(bench("plan --gpus 1 --model", {folder}), 0) << err;
  const Arguments words = words_of(trim(out.substr(out.rfind("  bench"))));
  EXPECT_EQ(words.at(2), folder);
  EXPECT_EQ(words.back(), "run.json");
}

TEST_F(PlanCommand, TheLargestBatchFitsTheNextDoesNotAndASearchStartsThere) {
  const std::string job = "--model llama --preset 1b --gpu a100 --gpus 1";
  const int64_t largest = only_plan(job)["batch_size"];
  EXPECT_EQ(only_plan(fmt::format("{} --batch_size {}", job, largest))["fits"], true);
  EXPECT_EQ(only_plan(fmt::format("{} --batch_size {}", job, largest + 1))["fits"], false);
  fake.gpus = {{{"NVIDIA A100-SXM4-80GB", report(job)["gpu_memory_bytes"], 80}}};
  fake.adjust = [](Result& result) { result.spec.batch_size = 1; };  // as if the data held no more
  ASSERT_EQ(bench("--model llama --preset 1b --engine tuned --batch_size max"), 0) << err;
  EXPECT_EQ(spec().batch_size, largest);
}

TEST_F(PlanCommand, ARunThatMissesByMoreThanTheErrorIsRefused) {
  const std::string job = "--model llama --preset 1b --engine tuned --batch_size 8";
  const int64_t peak = only_plan(job + " --gpus 1")["memory_bytes"];
  fake.gpus = {{{"NVIDIA H100", peak * 94 / 100, 90}}};
  EXPECT_EQ(bench(job), 0) << err;
  fake.gpus.gpus[0].memory_bytes = peak * 85 / 100;
  expect_refusal(job, "needs at least");
}

TEST_F(PlanCommand, EachOfTwoFullyShardedRanksHoldsHalf) {
  const Json one = only_plan("--model llama --gpus 1")["memory"];
  const Json two = only_plan("--model llama --gpus 2 --shard full")["memory"];
  for (const char* kind : {"weights", "gradients", "optimizer_state"})
    EXPECT_EQ(two[kind], one[kind].get<int64_t>() / 2);
}

// Measured by bench on an H100, or published: see docs/planning.md.
TEST_F(PlanCommand, ItsRangesHoldKnownSpeeds) {
  for (const auto& [flags, tokens_per_s] :
       {std::pair("--model gpt2 --batch_size 8 --gpus 1", 458'000),
        {"--model gpt2 --batch_size 8 --gpus 1 --engine eager", 192'000},
        {"--model llama --batch_size 8 --gpus 1", 299'000},
        {"--model qwen --batch_size 32 --accumulate 16 --weights bf16 --gpus 1", 149'000},
        {"--model llama --preset 8b --lora 16 --weights bf16 --seq_len 4096 --batch_size 2 --accumulate 16 "
         "--gpus 1",
         12'473}}) {
    const Json range = only_plan(flags)["tokens_per_s_range"];
    EXPECT_THAT(tokens_per_s, AllOf(testing::Gt(range["low"]), testing::Lt(range["high"]))) << flags;
  }
}

TEST_F(PlanCommand, AResultGivesAnUnlistedGpuItsSpeedAndItsLinks) {
  measure("one", "NVIDIA Z9");
  const Json same = only_plan("--from @one --gpus 1 --batch_size 8");
  EXPECT_NEAR(same["tokens_per_s"], 8192, 1e-6);
  EXPECT_EQ(report("--from @one --gpu z9")["gpu_memory_bytes"], int64_t{48} << 30);
  EXPECT_THAT(only_plan("--from @one --gpus 1 --batch_size 8 --num_layers 60")["tokens_per_s"].get<double>(),
              AllOf(testing::Gt(8192 / 2), testing::Lt(8192 / 1.7)));
  expect_refusal("plan --from @one --gpu a100", "was measured on NVIDIA Z9");
  EXPECT_TRUE(only_plan("--from @one --gpus 2")["tokens_per_s"].is_null());
  EXPECT_THAT(out, HasSubstr("links between 2 ranks are unknown"));

  // Two ranks send 538 MB a step.
  measure("two", "NVIDIA Z9", 2, 53.8e6);
  EXPECT_THAT(only_plan("--from @two --gpus 2 --batch_size 16")["tokens_per_s"].get<double>(),
              AllOf(testing::Gt(16384 / 11), testing::Lt(16384 / 10)));
}

TEST_F(PlanCommand, ItSaysWhatLimitsItsAnswer) {
  for (const auto& [flags, words] :
       {std::pair("gpt2 --gpus 64", "The first that fits"),
        {"gpt2 --gpus 64", "which limits a batch here"},
        {"gpt2 --gpus 1 --accumulate 64 --batch_size 32", "give --data for more"},
        {"gpt2 --gpus 1,8 --batch_size 4", "too small for 8 GPUs"},
        {"llama --preset 8b --gpus 1 --gpu 4090", "Try --weights bf16, more --gpus"},
        {"llama --preset 8b --gpus 1 --lora 0 --batch_size 64 --weights bf16",
         "with --accumulate, more --gpus"}}) {
    EXPECT_EQ(bench(std::string("plan --model ") + flags), 0) << err;
    EXPECT_THAT(out, HasSubstr(words));
  }
  EXPECT_GT(only_plan("--model llama --preset 1b --gpus 8 --accumulate 32")["batch_size"], 64);
}

TEST_F(PlanCommand, PeopleWriteCountsAndNamesInManyWays) {
  for (const char* tokens : {"2e9", "2B", "2b", "2000M", "2,000,000,000", "2_000_000_000", "0.002T"})
    EXPECT_EQ(report(fmt::format("--model gpt2 --gpus 1 --tokens {}", tokens))["tokens"], 2e9) << tokens;
  for (const auto& [name, title] : {std::pair("H100", "H100 SXM"),
                                    {"4090", "RTX 4090"},
                                    {"a100-80gb", "A100 80 GB SXM"},
                                    {"h100_pcie", "H100 PCIe"}})
    EXPECT_EQ(report(fmt::format("--model gpt2 --gpus 1 --gpu {}", name))["gpu"], title);
}

TEST_F(PlanCommand, RefusesWhatItCannotAnswer) {
  measure("h100", "NVIDIA H100 80GB HBM3");
  ASSERT_EQ(bench("--device cpu --json @resnet"), 0);
  for (const auto& [flags, cause] : {std::pair("", "give the --model"),
                                     {" --model resnet", "--batch_size max"},
                                     {" --model gpt2 --gpu z9", "--from"},
                                     {" --model gpt2 --tokens 1,5B", "a count of tokens"},
                                     {" --model gpt2 --gpus 0", "--gpus"},
                                     {" --model gpt2 --gpus 8 --batch_size 2", "at least the count"},
                                     {" --model gpt2 --seq_len 128,256", "one --seq_len"},
                                     {" --model gpt2 --weights fp32,bf16", "one --weights"},
                                     {" --model gpt2 --from @resnet", "no finished training of a decoder"},
                                     {" --from @h100 --gpu a100", "was measured on"},
                                     {" --from @h100 --engine eager", "no eager run"}})
    expect_refusal(std::string("plan") + flags, cause);
}

}  // namespace
}  // namespace bench::cli
