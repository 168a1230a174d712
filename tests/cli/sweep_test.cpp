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
}

TEST_F(Cli, AFailedRowSpoilsNoOtherAndOnlyLearnersAreRecommended) {
  fake.adjust = [](Result& result) {
    if (result.spec.batch_size == 8) result.status = Status::failed;
    if (result.spec.batch_size == 4) result.summary.learned = false;
  };
  EXPECT_EQ(bench("--device cpu --batch_size 1:8:x2 --repeat 5 --json @r"), 1);
  EXPECT_EQ(saved("r").size(), 20U);
  EXPECT_THAT(
      out, AllOf(ContainsRegex("\n2 +5 +20[02] +19. to 20. +(2.0|1.9)"), ContainsRegex("\n8 +0 +- .*failed"),
                 HasSubstr("Fastest that learned: batch_size=2.")));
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
  EXPECT_THAT(
      out,
      ContainsRegex("Score 13,28. \\(suite 1; 95% interval 13,... to 13,...\\)"));  // 100 * (128^3 * 32 * 20
                                                                                    // * 4096)^(1/6)
  bench("suite --quick --device cpu --json @quick");
  expect_refusal("compare @full @quick", "never compared");
  expect_refusal("compare @full @quick --vary suite", "unknown --vary");
  EXPECT_EQ(bench("compare @full @full"), 0);
  EXPECT_THAT(out, ContainsRegex("\nscore .*same"));
  fake.adjust = [](Result& result) {
    result.status = result.spec.batch_size == 32 ? Status::failed : Status::ok;
  };
  EXPECT_EQ(bench("suite --device cpu"), 1);
  EXPECT_THAT(out, HasSubstr("No score"));
}

class Compare : public Cli {
 protected:
  void measure(const std::string& name, double speed,
               const std::string& flags = "--batch_size 1,2 --repeat 4") {
    fake.speed = speed;
    bench("--device cpu --json @" + name + " " + flags);
  }
};

TEST_F(Compare, TheGateWantsASlowdownBothSureAndLarge) {
  measure("a", 100);
  measure("small", 96);
  measure("large", 90);
  EXPECT_EQ(bench("compare @a @a --fail-slower 5%"), 0);
  EXPECT_THAT(out, ContainsRegex("1.000 +0.9.. to 1.0.. +same"));
  EXPECT_EQ(bench("compare @a @small --fail-slower 5%"), 0);
  EXPECT_THAT(out, ContainsRegex("0.960 .* slower\n"));
  EXPECT_EQ(bench("compare @a @large"), 0);
  EXPECT_EQ(bench("compare @large @a --fail-slower 5%"), 0);
  EXPECT_THAT(out, HasSubstr("faster"));
  EXPECT_EQ(bench("compare @a @small @large --fail-slower 5"), 3);
  EXPECT_EQ(bench("compare @a @a --fail-slower 0.1%"), 0);
  EXPECT_THAT(out, ContainsRegex("inconclusive: about [0-9]+ more repeats"));
}

TEST_F(Compare, OneRepeatGivesARatioAndNoInterval) {
  measure("a", 100, "--repeat 1");
  measure("b", 50, "--repeat 1");
  EXPECT_EQ(bench("compare @a @b"), 0);
  EXPECT_THAT(out, ContainsRegex("0.500 +no interval"));
  EXPECT_EQ(bench("compare @a @b --fail-slower 5%"), 2) << "a gate that cannot fail must not pass";
  EXPECT_THAT(out, HasSubstr("Gate not decided"));
}

TEST_F(Compare, TunedStandsAgainstEveryNumberOfWorkers) {
  measure("sweep", 100, "--engine eager,tuned --num_workers 0,2 --repeat 3");
  EXPECT_EQ(bench("compare @sweep --vary engine --fail-slower 10%"), 0);
  EXPECT_THAT(out, AllOf(HasSubstr("num_workers=2"), Not(HasSubstr("missing"))));
}

TEST_F(Compare, AFailedOrMissingCaseFailsTheGate) {
  measure("a", 100);
  measure("fewer", 100, "--batch_size 1 --repeat 4");
  fake.adjust = [&](Result& result) {
    result.status = fake.requests.size() == 2 ? Status::diverged : Status::ok;
  };
  measure("failed", 100);
  EXPECT_EQ(bench("compare @a @fewer --fail-slower 5%"), 3);
  EXPECT_THAT(out, HasSubstr("missing in B"));
  EXPECT_EQ(bench("compare @a @failed --fail-slower 5%"), 3);
  EXPECT_THAT(out, HasSubstr("failed in B"));
  EXPECT_EQ(bench("compare @fewer @a --fail-slower 5%"), 0);
}

TEST_F(Compare, UnlikeWorkMustBeNamedAndDifferencesAreListed) {
  fake.cpu = "Old";
  measure("a", 100, "--threads 2 --repeat 3");
  fake.cpu = "New";
  measure("b", 200, "--threads 8 --engine tuned --repeat 3");
  expect_refusal("compare @a @b", "give --vary engine");
  EXPECT_EQ(bench("compare @a @b --fail-slower 5%"), 3);
  EXPECT_EQ(bench("compare @a @b --vary engine"), 0);
  EXPECT_THAT(out, AllOf(HasSubstr("2.000"), HasSubstr("cpu: Old in A, New in B"),
                         HasSubstr("threads: 2 in A, 8 in B")));

  measure("sweep", 100, "--threads 1,2 --repeat 3");
  bench("compare @sweep @a");
  EXPECT_THAT(out, AllOf(ContainsRegex("threads=1 .*missing in B"), ContainsRegex("threads=2 .*same")));
  EXPECT_EQ(bench("compare @sweep --vary threads"), 0);
  fake.adjust = [](Result& result) { result.model.revision = 2; };
  measure("revised", 100, "--repeat 3");
  expect_refusal("compare @a @revised", "revision");
}

/// A command line that logs its turn, and hands in a saved result as its own.
class Ab : public Compare {
 protected:
  std::string command(const std::string& name) const {
    return "sh '" +
           scratch.write("fake-bench", "printf %s \"${1##*/}\" >> \"${0%/*}/turns\"; cp \"$1\" \"$4\"") +
           "' '" + scratch.path(name) + "'";
  }
};

TEST_F(Ab, AlternatesUntilTheVerdictIsClear) {
  measure("a", 100, "--repeat 1");
  measure("b", 80, "--engine tuned");
  EXPECT_EQ(bench("ab --fail-slower 5% --json-b @kept", {command("a"), command("b")}), 3) << err;
  EXPECT_THAT(out, AllOf(ContainsRegex("0.800 .* slower"), HasSubstr("engine: eager in A, tuned in B")));
  EXPECT_EQ(io::read_file(scratch.path("turns"), 100), "abbaabba");
  EXPECT_EQ(saved("kept").size(), 4U);
  EXPECT_EQ(bench("ab --fail-slower 5%", {command("a"), command("a")}), 0);
  EXPECT_THAT(out, HasSubstr("same"));
  EXPECT_EQ(bench("ab --budget 0.0001", {command("a"), command("b")}), 0);
  EXPECT_THAT(out, HasSubstr("inconclusive: one pair"));
}

TEST_F(Ab, RunsNoShellAndNamesWhatWentWrong) {
  measure("a", 100, "--repeat 1");
  for (const std::string& hostile :
       {"true; touch '" + scratch.path("x") + "'", "true $(touch '" + scratch.path("x") + "')"}) {
    EXPECT_EQ(bench("ab", {command("a"), hostile}), 2);
    EXPECT_FALSE(std::filesystem::exists(scratch.path("x")));
  }
  EXPECT_EQ(bench("ab", {command("a"), "./no-such-bench"}), 2);
  EXPECT_THAT(err, HasSubstr("cannot run './no-such-bench'"));
  EXPECT_EQ(bench("ab", {command("a"), "bench --json x"}), 2);
  EXPECT_THAT(err, HasSubstr("--json-a"));
  EXPECT_EQ(bench("ab", {command("a"), "sh -c 'cp \"$0\" \"$3\"; exit 1' '" + scratch.path("a") + "'"}), 1);
  measure("other", 100, "--model lenet");
  EXPECT_EQ(bench("ab", {command("a"), command("other")}), 2);
  EXPECT_THAT(err, HasSubstr("--vary model"));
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

}  // namespace
}  // namespace bench::cli
