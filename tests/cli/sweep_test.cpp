#include "fake.h"

namespace bench::cli {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;

std::vector<int64_t> batch_sizes(const FakeExecutor& fake) {
  std::vector<int64_t> sizes(fake.requests.size());
  std::ranges::transform(fake.requests, sizes.begin(),
                         [](const Request& request) { return request.spec.batch_size; });
  return sizes;
}

TEST_F(Cli, ListsAndRangesRunInterleaved) {
  bench("--device cpu --batch_size 1:8:x2,20:30:+10");
  EXPECT_THAT(batch_sizes(fake), ElementsAre(1, 2, 4, 8, 20, 30));
  bench("--device cpu --batch_size 1:3 --repeat 3");
  EXPECT_THAT(batch_sizes(fake), ElementsAre(1, 2, 3, 3, 2, 1, 1, 2, 3));
  bench("--device cpu,cuda --engine eager,tuned --num_workers 1,2");
  EXPECT_EQ(fake.requests.size(), 3U) << "cuda is the CPU here, and tuned has no workers";
  bench("--device cpu --model gpt2 --engine tuned --num_workers 1,2 --data", {scratch.write("t.bin", "ab")});
  EXPECT_EQ(fake.requests.size(), 2U) << "except to read a token file";
}

TEST_F(Cli, AFailedRowSpoilsNoOtherAndOnlyLearnersAreRecommended) {
  fake.adjust = [](Result& result) {
    if (result.spec.batch_size == 8) result.status = Status::failed;
    if (result.spec.batch_size == 4) result.summary.learned = false;
  };
  EXPECT_EQ(bench("--device cpu --batch_size 1:8:x2 --repeat 5 --json @r"), 1);
  EXPECT_EQ(saved("r").size(), 20U);
  EXPECT_THAT(out, AllOf(ContainsRegex("\n  2 +20[02] +19. to 20. +(2.0|1.9)"),
                         ContainsRegex("\n  8 +- .*failed"), testing::StartsWith("Fastest: batch_size=4,"),
                         HasSubstr("Fastest that learned: batch_size=2,")));
  fake.adjust = [](Result& result) {
    result.summary.learned = false;
    if (result.spec.batch_size == 4) result.status = Status::stalled;
  };
  bench("--device cpu --batch_size 1:4:x2 --repeat 5");
  EXPECT_THAT(out, AllOf(testing::StartsWith("Fastest: batch_size=2,"), Not(HasSubstr("learned"))));
}

TEST_F(Cli, BatchesLargerThanTheDataAreOneCaseAndNoRepeats) {
  bench("--device cpu --limit 256 --batch_size 256,512,1024");
  EXPECT_THAT(batch_sizes(fake), ElementsAre(256));
  EXPECT_THAT(err, HasSubstr("runs as 256"));
}

TEST_F(Cli, AnErrorInALaterCaseIsOneFailedRow) {
  fake.adjust = [](Result& result) {
    if (result.spec.batch_size == 2) throw Error("the data went away");
  };
  EXPECT_EQ(bench("--device cpu --batch_size 1:3 --json @r"), 1);
  EXPECT_EQ(saved("r").at(1).status, Status::failed);
  EXPECT_EQ(saved("r").at(2).status, Status::ok);
}

TEST_F(Cli, AnInterruptBeforeAnyStepLeavesAnOldFileAlone) {
  bench("--device cpu --repeat 3 --json @r");
  fake.adjust = [](Result& result) { result = {.status = Status::interrupted, .spec = result.spec}; };
  EXPECT_EQ(bench("--device cpu --repeat 3 --json @r"), 130);
  EXPECT_EQ(saved("r").size(), 3U);
}

TEST_F(Cli, ATargetAccuracyRanksByTheTimeToReachIt) {
  fake.adjust = [](Result& result) {
    if (result.spec.batch_size < 4)
      result.summary.time_to_target_s = 10.0 * static_cast<double>(result.spec.batch_size);
  };
  bench("--device cpu --batch_size 1:4:x2 --target-accuracy 88");
  EXPECT_THAT(out, HasSubstr("First to 88%: batch_size=1, but not clearly ahead of batch_size=2"));
}

TEST_F(Cli, ResumeRunsWhatIsMissingAndRefusesAnotherSweep) {
  const std::string sweep = "--device cpu --batch_size 1,2 --repeat 2 --json @r";
  fake.adjust = [&](Result& result) {
    EXPECT_EQ(saved("r").size(), fake.requests.size() - 1) << "saved after each run";
    if (fake.requests.size() == 3) result.status = Status::interrupted;
  };
  EXPECT_EQ(bench(sweep), 130);
  fake.adjust = nullptr;
  EXPECT_EQ(bench(sweep + " --resume"), 0);
  EXPECT_THAT(batch_sizes(fake), ElementsAre(2, 1));
  EXPECT_EQ(saved("r").size(), 4U);
  expect_refusal(sweep + " --resume --seed 1", "these flags do not ask for");
  EXPECT_EQ(saved("r").size(), 4U);
  expect_refusal("--device cpu --resume", "--json");
}

TEST_F(Cli, TheScoreIsAGeometricMeanAndVersionsAreNeverCompared) {
  ASSERT_EQ(bench("suite --device cpu --json @full"), 0) << err;
  EXPECT_EQ(fake.requests.size(), 30U);
  EXPECT_EQ(spec().data, "synthetic");
  EXPECT_THAT(out,
              ContainsRegex("Score 13,300 \\(13,.00 to 13,.00\\) in suite 1"));  // 100 * (128^3 * 32 * 20
                                                                                 // * 4096)^(1/6)
  bench("suite --quick --device cpu --json @quick");
  expect_refusal("compare @full @quick", "never compared");
  expect_refusal("compare @full @quick --vary suite", "unknown --vary");
  bench("suite --device cpu --json @again");
  EXPECT_EQ(bench("compare @full @again"), 0);
  EXPECT_THAT(out, ContainsRegex("\n  score .*same"));
  fake.adjust = [](Result& result) {
    result.status = result.spec.batch_size == 32 ? Status::failed : Status::ok;
  };
  EXPECT_EQ(bench("suite --device cpu"), 1);
  EXPECT_THAT(out, HasSubstr("No score"));
}

TEST_F(Cli, ALabelStaysTextInEveryFormat) {
  ASSERT_EQ(bench("--device cpu --json @r --label", {"=cmd|' \"x\",<b>\x1b[2J"}), 0);
  EXPECT_THAT(out, HasSubstr("<b>\\x1b[2J"));
  bench("export @r --format csv");
  EXPECT_THAT(out, HasSubstr(R"(,"'=cmd|' ""x"",<b>\x1b[2J",)"));
  bench("export @r --format markdown");
  EXPECT_THAT(out, HasSubstr(R"(=cmd\|' "x",\<b\>)"));
  EXPECT_EQ(saved("r").at(0).spec.label, "=cmd|' \"x\",<b>\x1b[2J");
}

TEST_F(Cli, SeedsAndLearningRatesTakeLists) {
  fake.adjust = [](Result& result) {
    result.summary.best_test_accuracy = 80 + static_cast<double>(result.spec.seed);
    if (result.spec.seed != 4 || result.spec.lr < 0.1) return;
    result.status = Status::stalled;
    result.summary = {.samples_per_s = 1e6, .best_test_accuracy = 10};
  };
  ASSERT_EQ(bench("--device cpu --seed 0:3,4 --lr 0.05,auto"), 0) << err;
  EXPECT_EQ(fake.requests.size(), 10U);
  EXPECT_THAT(
      out,
      AllOf(HasSubstr("lr=0.05 over 5 seeds: median best test accuracy 82.00% (80.00 to 84.00), 0 stalled."),
            HasSubstr("lr=0.1 over 5 seeds: median best test accuracy 81.00% (10.00 to 83.00), 1 stalled."),
            HasSubstr("Fastest that learned: lr=0.05.")));
  expect_refusal("--lr 0,1", "such as 0.5");
  ASSERT_EQ(bench("--device cpu --seed 4294967296:9007199254740992:x4294967296"), 0);
  EXPECT_EQ(fake.requests.size(), 1U);
}

}  // namespace
}  // namespace bench::cli
