#include "base/stats/inference.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>

#include "base/random.h"
#include "base/stats/summary.h"

namespace bench::stats {
namespace {

using Values = std::vector<double>;

const Values kA = {9120, 9480, 8890, 9350, 9210};
const Values kB = {8410, 8020, 8790, 8300, 8150, 8600, 7950};

void expect_interval(const std::optional<Interval>& interval, double low, double high) {
  ASSERT_TRUE(interval);
  EXPECT_NEAR(interval->low / low, 1, 1e-9);
  EXPECT_NEAR(interval->high / high, 1, 1e-9);
}

// The expected values in the SciPy tests were recorded from SciPy 1.18, with the functions that are named.

TEST(SciPy, Welch) {  // ttest_ind(log b, log a, equal_var=False).confidence_interval
  const Judgement judgement = judge_independent(kA, kB, {});
  EXPECT_NEAR(judgement.ratio, 0.902750413264585, 1e-12);
  expect_interval(judgement.interval, 0.8678672739578531, 0.9390356487724373);
  expect_interval(judge_independent(kA, kB, {.comparisons = 4}).interval, 0.8555182338113133,
                  0.9525902271173805);
}

TEST(SciPy, MeansAndQuantiles) {  // gmean, ttest_1samp(log a).confidence_interval, numpy.quantile
  EXPECT_NEAR(geometric_mean(kA), 9207.78638856986, 1e-8);
  expect_interval(geometric_mean_interval(kA), 8931.434553425992, 9492.68895946962);
  EXPECT_NEAR(quantile(kB, 0.95), 8733, 1e-9);
}

// The sequential interval ends where nct.pdf, integrated over the effect by quad, is 100 times t.pdf.
TEST(SciPy, SequentialInterval) {
  const Judgement judgement =
      judge_paired(Values{100, 104, 97, 101, 99, 103, 96}, Values{91, 97, 85, 93, 88, 96, 89}, {});
  expect_interval(judgement.interval, 0.8563455012693914, 0.9719266654770171);
}

TEST(SciPy, TrimmedMeanAtTheLastLook) {  // trim_mean, and ttest_ind(differences, zeros, trim=0.16) at 96%
  const Values a(13, 100);
  const Values b = {91, 97, 85, 93, 88, 96, 89, 90, 40, 94, 180, 92, 95};
  const Judgement judgement = judge_paired(a, b, {.last_look = true});
  EXPECT_EQ(judgement.trimmed, 2);
  EXPECT_NEAR(judgement.ratio, 0.9196374997579936, 1e-12);
  EXPECT_NEAR(judgement.b / judgement.a, judgement.ratio, 1e-12);
  expect_interval(judgement.interval, 0.8880468324410216, 0.9523519481922164);
}

TEST(Pairs, AFewDisturbedRunsDoNotWidenTheInterval) {
  Values a(20, 100);
  Values b(20);
  for (size_t i = 0; i < b.size(); ++i) b[i] = 99 + 0.1 * static_cast<double>(i);
  const Interval calm = judge_paired(a, b, {}).interval.value();
  b[0] = 30;
  b[1] = 50;
  a[19] = 20;
  expect_interval(judge_paired(a, b, {}).interval, calm.low, calm.high);
}

TEST(Pairs, AGrossSlowdownShowsAfterThree) {
  EXPECT_EQ(judge_paired(Values{100, 104, 96}, Values{7.5, 7.7, 7.9}, {}).verdict, Verdict::slower);
}

TEST(Verdicts, AllFourAndNoIntervalFromOneRun) {
  EXPECT_EQ(judge_independent(kA, kB, {}).verdict, Verdict::slower);
  EXPECT_EQ(judge_independent(kB, kA, {}).verdict, Verdict::faster);
  EXPECT_EQ(judge_independent(kA, kA, {}).verdict, Verdict::same);
  EXPECT_EQ(judge_independent(kA, kA, {.margin = 0.01}).verdict, Verdict::inconclusive);
  const Judgement single = judge_independent(Values{100}, Values{50}, {});
  EXPECT_NEAR(single.ratio, 0.5, 1e-12);
  EXPECT_FALSE(single.interval);
  EXPECT_FALSE(single.slower_by(0.05));
  EXPECT_TRUE(judge_independent(kA, kB, {}).slower_by(0.09));
  EXPECT_FALSE(judge_independent(kA, kB, {}).slower_by(0.10));
  EXPECT_EQ(judge_independent(Values{5, 5}, Values{4, 4}, {}).verdict, Verdict::slower);
}

TEST(Verdicts, TheRepeatsThatAreAskedForWouldSettleIt) {
  const auto judge_with = [](int64_t count) {  // the same means and spread from any number of runs
    Values a(count, 100);
    a[0] *= std::exp(0.1 * std::sqrt(static_cast<double>(count - 1) / 2));
    a[1] *= 100 / a[0];
    Values b = a;
    for (double& speed : b) speed *= 0.9;
    return judge_independent(a, b, {});
  };
  const int64_t more = judge_with(3).more_repeats.value_or(0);
  EXPECT_EQ(judge_with(3 + more).verdict, Verdict::slower);
  EXPECT_EQ(judge_with(2 + more).verdict, Verdict::inconclusive);
}

/// Speeds with 5% noise and, on a disturbed machine, one run in ten much slower.
struct Machine {
  double uniform() { return (static_cast<double>(random.bits() >> 11U) + 0.5) / 0x1p53; }
  double run() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    const double speed = std::exp(0.05 * radius * std::cos(2 * std::numbers::pi * uniform()));
    return disturbed && uniform() < 0.1 ? 0.75 * speed : speed;
  }
  Values runs(size_t count) {
    Values speeds(count);
    for (double& speed : speeds) speed = run();
    return speeds;
  }

  bool disturbed;
  Random random{1, 0};
};

bool differs(const Judgement& judgement) {
  return judgement.verdict == Verdict::faster || judgement.verdict == Verdict::slower;
}

TEST(FalseAlarms, CompareRaisesAtMostOneInTwentyHoweverManyCases) {
  for (const bool disturbed : {false, true}) {
    for (const auto& [runs_a, runs_b, cases] :
         {std::array{2, 2, 1}, {3, 3, 1}, {5, 5, 1}, {2, 10, 1}, {5, 5, 6}}) {
      Machine machine{disturbed};
      int alarms = 0;
      for (int trial = 0; trial < 20000; ++trial) {
        bool alarm = false;
        for (int i = 0; i < cases; ++i) {
          const Values a = machine.runs(runs_a);
          alarm =
              differs(judge_independent(a, machine.runs(runs_b), {.comparisons = cases, .margin = 0.5})) ||
              alarm;
        }
        alarms += alarm ? 1 : 0;
      }
      EXPECT_LE(alarms, 1000) << runs_a << " and " << runs_b << " runs of " << cases << " cases";
    }
  }
}

/// Of 1000 sessions that look after every one of 32 pairs while the machine drifts, and end at one that
/// `holds`.
int sessions_where(const std::function<bool(const Judgement&)>& holds, double true_ratio, bool disturbed) {
  constexpr size_t kPairs = 32;
  Machine machine{disturbed};
  int found = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    Values a;
    Values b;
    bool held = false;
    for (double level = 1; a.size() < kPairs && !held; level *= machine.run()) {
      a.push_back(level * machine.run());
      b.push_back(level * machine.run() * true_ratio);
      held = holds(judge_paired(a, b, {.margin = 0.9, .last_look = a.size() == kPairs}));
    }
    found += held ? 1 : 0;
  }
  return found;
}

TEST(FalseAlarms, LookingAfterEveryPairDoesNotInflateThem) {
  for (const bool disturbed : {false, true}) {
    const auto passes = [](const Judgement& judgement) {
      return judgement.interval && judgement.interval->low > 0.95;
    };
    EXPECT_LE(sessions_where(differs, 1, disturbed), 50);
    EXPECT_GE(sessions_where(differs, 0.85, disturbed), 990);
    EXPECT_LE(sessions_where(passes, 0.95, disturbed), 50) << "a slowdown by the margin";
  }
}

}  // namespace
}  // namespace bench::stats
