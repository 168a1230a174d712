// compare, ab and their gate.
#include "fake.h"
#include "results/compare/cases.h"

namespace bench::cli {
namespace {

using testing::ContainsRegex;

class Compare : public Cli {
 protected:
  void measure(const std::string& name, double speed,
               const std::string& flags = "--batch_size 1,2 --repeat 4") {
    fake.speed = speed;
    bench("--device cpu --json @" + name + " " + flags);
  }
  /// A run for each speed.
  void measure(const std::string& name, const std::vector<double>& speeds) {
    fake.adjust = [&](Result& result) { result.summary.samples_per_s = speeds.at(fake.requests.size() - 1); };
    measure(name, 1, "--repeat " + std::to_string(speeds.size()));
    fake.adjust = nullptr;
  }
  void rewrite(const std::string& name, const Runs& runs) const {
    report::ResultFile file;
    for (const Result& run : runs) file.add(run);
    scratch.write(name, file.json());
  }
};

TEST_F(Compare, TheGateWantsASlowdownBothSureAndLarge) {
  measure("a", 100);
  measure("small", 96);
  measure("large", 90);
  measure("same", 100);
  EXPECT_EQ(bench("compare @a @same --fail-slower 5%"), 0);
  EXPECT_THAT(out, ContainsRegex("1.00x +0.9.. to 1.0. +same"));
  EXPECT_EQ(bench("compare @a @small --fail-slower 8%"), 0);
  EXPECT_THAT(out, ContainsRegex("0.960x .* slower\n"));
  EXPECT_EQ(bench("compare @a @large"), 0);
  EXPECT_EQ(bench("compare @large @a --fail-slower 5%"), 0);
  EXPECT_THAT(out, HasSubstr("faster"));
  EXPECT_EQ(bench("compare @a @small @large --fail-slower 5"), 3);
  EXPECT_EQ(bench("compare @a @same --fail-slower 0.1%"), 3);
  EXPECT_THAT(out, ContainsRegex("inconclusive: about [0-9]+ more repeats"));
}

TEST_F(Compare, OneRepeatGivesARatioAndNoInterval) {
  measure("a", 100, "--repeat 1");
  measure("b", 50, "--repeat 1");
  EXPECT_EQ(bench("compare @a @b"), 0);
  EXPECT_THAT(out, ContainsRegex("0.500x +no interval"));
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
  EXPECT_THAT(out, AllOf(HasSubstr("2.00x as fast"), HasSubstr("differ in cpu (Old; New)")));
  bench("compare @a @b --vary engine --verbose");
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

/// A command line that logs its turn, and hands in a saved result as a new one of its own.
class Ab : public Compare {
 protected:
  std::string command(const std::string& name) const {
    return "sh '" +
           scratch.write(
               "fake-bench",
               R"(printf %s "${1##*/}$MARK" >> "${0%/*}/turns"; sed "s/\"run_id\":\"/&$$/" "$1" > "$4")") +
           "' '" + scratch.path(name) + "'";
  }
};

TEST_F(Ab, AlternatesUntilTheVerdictIsClear) {
  measure("a", 100, "--repeat 1");
  measure("b", 80, "--engine tuned");
  EXPECT_EQ(bench("ab --fail-slower 5% --json-b @kept", {command("a"), command("b")}), 3) << err;
  EXPECT_THAT(out, AllOf(ContainsRegex("0.800x .* slower"), HasSubstr("engine (eager; tuned)")));
  EXPECT_EQ(io::read_file(scratch.path("turns"), 100), "abbaab");
  EXPECT_EQ(saved("kept").size(), 3U);
  EXPECT_EQ(bench("ab --fail-slower 5%", {command("a"), command("a")}), 0);
  EXPECT_THAT(out, HasSubstr("same"));
  EXPECT_EQ(bench("ab --budget 0.0001", {command("a"), command("b")}), 0);
  EXPECT_THAT(out, HasSubstr("One pair gives no interval"));
}

TEST_F(Ab, AGateOnAFallBackEndsAfterOnePair) {
  bench("--device cuda --json @a");
  EXPECT_EQ(bench("ab --fail-slower 5%", {command("a"), command("a")}), 2);
  EXPECT_EQ(io::read_file(scratch.path("turns"), 100), "aa");
}

TEST_F(Ab, NoFormatShowsASecret) {
  measure("a", 100, "--repeat 1");
  for (const std::string format : {"text", "markdown", "json"}) {
    EXPECT_EQ(bench("ab --format " + format, {"HF_TOKEN=hunter2 " + command("a"), command("a")}), 0);
    EXPECT_THAT(out + err, AllOf(HasSubstr("TOKEN="), Not(HasSubstr("hunter2"))));
  }
  for (const std::string broken : {"HF_TOKEN=hunter2 false", "HF_TOKEN=hunter2 true | true"}) {
    EXPECT_NE(bench("ab", {broken, command("a")}), 0);
    EXPECT_THAT(err, AllOf(HasSubstr("TOKEN="), Not(HasSubstr("hunter2"))));
  }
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

TEST_F(Compare, WhatIsNotRuledOutFailsTheGateUnlessItIsLetPass) {
  measure("a", {100, 130});
  measure("quarter", {20, 35});
  measure("steady", 100);
  measure("again", 100);
  for (const std::string flags :
       {"--fail-slower 5%", "--fail-slower 5% --fail-inconclusive", "--fail-inconclusive"}) {
    EXPECT_EQ(bench("compare @a @quarter " + flags), 3) << flags;
    EXPECT_THAT(out, HasSubstr("Gate failed: a slowdown of 5% is not ruled out for 1 case"));
    EXPECT_EQ(bench("compare @steady @again " + flags), 0) << flags;
  }
  EXPECT_EQ(bench("compare @a @quarter --fail-slower 5% --pass-inconclusive"), 0);
  EXPECT_THAT(out, AllOf(HasSubstr("inconclusive"), HasSubstr("is not ruled out")));
  EXPECT_EQ(bench("compare @a @quarter --strict"), 0) << "there is no gate";
  expect_refusal("compare @a @quarter --fail-slower 5% --pass-inconclusive --strict", "contradict");
  expect_refusal("compare @a @quarter --pass-inconclusive", "needs a gate");
}

TEST_F(Compare, AnUndecidedGateNamesAThresholdAndRepeatsThatDecideIt) {
  measure("a", {100, 104, 96});
  measure("b", {99, 103, 95});
  EXPECT_EQ(bench("compare @a @b --fail-slower 5%"), 3);
  EXPECT_THAT(out, HasSubstr("decided by --fail-slower 10%, or by about --repeat 9."));
  EXPECT_EQ(bench("compare @a @b --fail-slower 10%"), 0);
  EXPECT_EQ(bench("compare @a @b --fail-slower 9%"), 3);
}

TEST_F(Compare, AGateFailsIfOnlyTheBaselineLearned) {
  measure("learned", 100);
  fake.adjust = [](Result& result) {
    result.status = Status::stalled;
    result.summary.learned = false;
  };
  measure("stalled", 100);
  measure("stalled-too", 100);
  EXPECT_EQ(bench("compare @learned @stalled --fail-slower 5% --pass-inconclusive"), 3);
  EXPECT_THAT(out, HasSubstr("Gate failed: A learned, and B stalled."));
  EXPECT_EQ(bench("compare @stalled @stalled-too --fail-slower 5%"), 0);
  EXPECT_EQ(bench("compare @stalled @learned --fail-slower 5%"), 0);
  for (const auto& [name, accuracy] : {std::pair("high", 90), {"edge", 16}, {"below", 14}}) {
    fake.adjust = [metric = accuracy](Result& result) {
      result.summary.train_metric = metric;
      result.summary.learned = metric > 15;
    };
    measure(name, 100, "--steps 400 --repeat 4");
  }
  EXPECT_EQ(bench("compare @high @below --fail-slower 5%"), 3);
  EXPECT_EQ(bench("compare @edge @below --fail-slower 5%"), 0);
}

TEST_F(Compare, AGateIsNotDecidedOnTheCpuWhereAGpuWasAskedFor) {
  for (const std::string side : {"a", "b"}) {
    bench("--repeat 4 --device cuda --json @asked-" + side);
    bench("--repeat 4 --json @default-" + side);
    Runs released = saved("default-" + side);
    for (Result& run : released) run.device_given.reset();
    rewrite("released-" + side, released);
  }
  for (const auto& [files, status] : {std::pair("@asked-a @asked-b", 2),
                                      {"@default-a @asked-b", 2},
                                      {"@released-a @released-b", 2},
                                      {"@default-a @default-b", 0},
                                      {"@released-a @default-b", 0}}) {
    EXPECT_EQ(bench(fmt::format("compare {} --fail-slower 5%", files)), status) << files;
    EXPECT_EQ(err.find("fell back to the CPU") != std::string::npos, status == 2);
  }
}

TEST_F(Compare, AGateWithoutABaselineExits2) {
  measure("b", 100);
  for (const Status status : {Status::failed, Status::diverged, Status::interrupted}) {
    fake.adjust = [&](Result& result) { result.status = status; };
    measure(to_string(status), 100);
    EXPECT_EQ(bench("compare @" + to_string(status) + " @b --fail-slower 5%"), 2);
    EXPECT_THAT(err, HasSubstr("the baseline failed or was interrupted"));
  }
  Runs killed = saved("b");
  std::erase_if(killed, [](const Result& run) { return run.spec.batch_size == 2; });
  rewrite("killed", killed);
  EXPECT_EQ(bench("compare @killed @b --fail-slower 5%"), 2) << "it never got to the second case";
}

TEST_F(Compare, FilesOfOneNameAndOtherContentsAreOtherWork) {
  for (const auto& [member, name] : {std::pair(&Spec::data_digest, "data"), {&Spec::model_digest, "model"}}) {
    for (const std::string side : {"a", "b"}) {
      fake.adjust = [&, digest = member](Result& result) { result.spec.*digest = side; };
      measure(side, 100);
    }
    expect_refusal("compare @a @b",
                   "other contents do; to compare them anyway, give --vary " + std::string(name) + "_digest");
    EXPECT_EQ(bench("compare @a @b --fail-slower 5%"), 3);
    EXPECT_EQ(bench("compare @a @b --vary", {name + std::string("_digest")}), 0);
    EXPECT_EQ(bench("compare @a @b --vary", {name}), 0);
    bench("export @a --format github");
    EXPECT_THAT(out, Not(HasSubstr("digest"))) << "a series keeps its name";
  }
}

TEST_F(Compare, ARunCountsOnceHoweverOftenItIsGiven) {
  measure("a", 100, "--repeat 1");
  measure("b", 90, "--repeat 1");
  for (const bool with_ids : {true, false}) {
    for (const std::string name : {"a", "b"}) {
      Result run = saved(name).at(0);
      if (!with_ids) run.run_id.reset();
      rewrite(name + "3", {run, run, run});
    }
    EXPECT_EQ(bench("compare @a3 @b3 --fail-slower 5%"), 2);
    EXPECT_THAT(out, AllOf(ContainsRegex("1\\+1 +0.900x +no interval"), HasSubstr("count only once")));
    bench("export @a3 --verbose");
    EXPECT_THAT(out, ContainsRegex("\n +1 +12,800 +- .*duplicate_runs"));
  }
  measure("many", 100);
  EXPECT_EQ(bench("compare @many @many"), 0);
  EXPECT_THAT(out, HasSubstr("the same runs"));
  EXPECT_EQ(bench("compare @many @many --fail-slower 5%"), 2);
}

TEST_F(Compare, APausedRunIsInNoFigureAndIsResumed) {
  measure("a", 100, "--repeat 4");
  fake.adjust = [&](Result& result) {
    if (fake.requests.size() > 1) return;
    result.summary.samples_per_s = 3;
    result.notes = {{kPaused, "it was paused", true}};
  };
  measure("only", 100, "--repeat 1");
  measure("b", 100, "--repeat 4 --verbose");
  EXPECT_THAT(out, ContainsRegex("\n +3 +12,800 .*paused"));
  EXPECT_EQ(bench("compare @a @b --fail-slower 5%"), 0);
  EXPECT_THAT(out, ContainsRegex("4\\+3 .*same.*paused"));
  EXPECT_EQ(bench("compare @a @only --fail-slower 5%"), 2);
  fake.adjust = nullptr;
  measure("b", 100, "--repeat 4 --resume");
  EXPECT_EQ(fake.requests.size(), 1U);
}

TEST_F(Compare, ACaseHasOneFigureEverywhereWithItsDoubtsBesideIt) {
  measure("b", {900, 901, 902});
  fake.adjust = [&](Result& result) {  // the median is 400, and the geometric mean 200
    const bool slow = fake.requests.size() == 1;
    result.summary.samples_per_s = slow ? 50 : 400;
    result.summary.tokens_per_s = 10 * *result.summary.samples_per_s;
    result.verdict = Verdict{slow ? "data" : "compute"};
    if (slow) result.notes = {{"other_load", "it was busy", true}};
  };
  measure("a", 1, "--repeat 3 --verbose");
  EXPECT_THAT(out, ContainsRegex("\n +3 +200 .* 2,000 .*compute \\(2 of 3 runs\\) +other_load"));
  bench("compare @a @b");
  EXPECT_THAT(out, ContainsRegex(" 200 +901 [^\n]*[*]\n.*[*] 1 of A's 3 runs: it was busy"));
  bench("export @a --format github");
  EXPECT_THAT(out, AllOf(ContainsRegex("\"value\": (200\\.0|199\\.9999)"), HasSubstr("other_load")));
  bench("report @a -o @page");
  EXPECT_THAT(
      io::read_file(scratch.path("page"), 1 << 20),
      ContainsRegex(
          "<h2>[^<]* 2,000 tokens/s.*other programs used the cores.*Computing sets the pace.*<details>"));
}

TEST_F(Ab, ItsSavedRunsGetTheSameVerdictLater) {
  measure("a", 100, "--repeat 1");
  measure("b", 80, "--repeat 1");
  ASSERT_EQ(bench("ab --json-a @x --json-b @y", {command("a"), command("b")}), 0);
  Runs x = saved("x");
  Runs y = saved("y");
  for (size_t round = 0; round < x.size(); ++round) {  // a drift that only pairs see through
    for (Result* run : {&x.at(round), &y.at(round)})
      *run->summary.samples_per_s *= static_cast<double>(round + 1);
  }
  rewrite("x", x);
  rewrite("y", y);
  EXPECT_EQ(bench("compare @x @y --fail-slower 5%"), 3) << out;
}

TEST_F(Ab, AFailedBaselineOrARepeatedResultDecidesNothing) {
  measure("b", 100, "--repeat 1");
  fake.adjust = [](Result& result) { result.status = Status::failed; };
  measure("failed", 100, "--repeat 1");
  EXPECT_EQ(bench("ab --fail-slower 5%", {command("failed"), command("b")}), 2);
  EXPECT_EQ(bench("ab --fail-slower 5%", {"false", command("b")}), 2);
  EXPECT_EQ(bench("ab", {command("failed"), command("b")}), 1);
  EXPECT_EQ(bench("ab", {command("b"), "sh -c 'cp \"$0\" \"$3\"' '" + scratch.path("b") + "'"}), 2);
  EXPECT_THAT(err, HasSubstr("the same run twice"));
}

TEST_F(Ab, LeadingAssignmentsSetTheEnvironmentAndALastLineNeedsNoNewline) {
  measure("a", 100, "--repeat 1");
  ASSERT_EQ(bench("ab --budget 0.0001", {"OTHER=1 MARK='= x' " + command("a"), command("a")}), 0) << err;
  EXPECT_EQ(io::read_file(scratch.path("turns"), 100), "a= xa");
  EXPECT_EQ(bench("ab", {"MARK=1", command("a")}), 2);
  EXPECT_EQ(bench("ab", {"PATH=/nowhere bench", command("a")}), 2) << "it is not this program";
  EXPECT_THAT(err, HasSubstr("No such file"));
  EXPECT_EQ(bench("ab", {command("a"), "sh -c 'echo first; printf \"the cause\"; exit 1'"}), 1);
  EXPECT_THAT(err, HasSubstr("failed: the cause\n"));
}

}  // namespace
}  // namespace bench::cli
