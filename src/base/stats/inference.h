// Intervals and verdicts on speeds. Noise multiplies a speed, so the arithmetic is on logarithms.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace bench::stats {

using Speeds = std::span<const double>;

struct Interval {
  double low;
  double high;
};

double geometric_mean(Speeds speeds);

/// Student's 95% interval for the geometric mean. None for one value.
std::optional<Interval> geometric_mean_interval(Speeds speeds);

enum class Verdict { faster, slower, same, inconclusive };
std::string to_string(Verdict verdict);

struct Rules {
  int64_t comparisons = 1;  // that share the 5% chance of a false alarm (Bonferroni)
  double margin = 0.05;     // the loss of speed that "same" rules out
  bool last_look = false;   // for pairs: their number has reached a limit that was set beforehand
};

struct Judgement {
  double a = 1, b = 1;  // the geometric means of the runs that count
  double ratio = 1;     // B's over A's
  int64_t trimmed = 0;  // the pairs that are left out at each end
  std::optional<Interval> interval;
  Verdict verdict = Verdict::inconclusive;
  /// More runs a side that would do so, if the ratio and the spread stayed as they are:
  std::optional<int64_t> more_repeats;    // settle an inconclusive verdict
  std::optional<int64_t> more_to_decide;  // show a slowdown by the margin, or rule it out

  bool slower_by(double fraction) const { return verdict == Verdict::slower && ratio <= 1 - fraction; }
};

/// Welch's interval, for runs whose number was fixed beforehand.
Judgement judge_independent(Speeds a, Speeds b, const Rules& rules);

/// Whether that verdict is faster or slower.
bool are_apart(Speeds a, Speeds b, const Rules& rules);

/// Student's t that a share `alpha` of draws exceed in size.
double critical_t(double degrees, double alpha);

/// For runs made in pairs, by the trimmed mean of their ratios, so that a few disturbed runs neither move nor
/// widen it. The interval holds at every number of pairs at once, so it may be looked at after each, and the
/// runs stopped whenever it suits. At the last look it is narrower.
Judgement judge_paired(Speeds a, Speeds b, const Rules& rules);

}  // namespace bench::stats
