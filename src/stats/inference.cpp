#include "bench/stats/inference.h"

#include <algorithm>
#include <array>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <functional>

#include "bench/core/ranges.h"
#include "bench/stats/summary.h"

namespace bench::stats {
namespace {

constexpr double kAlpha = 0.05;
constexpr int64_t kMostRepeats = 1'000'000;

std::vector<double> logs(Speeds speeds) {
  return mapped(speeds, [](double speed) { return std::log(speed); });
}

Interval around(double centre, double half_width) {
  return {std::exp(centre - half_width), std::exp(centre + half_width)};
}

Verdict verdict_of(double difference, double half_width, double margin) {
  if (std::abs(difference) > half_width) return difference > 0 ? Verdict::faster : Verdict::slower;
  return std::abs(difference) + half_width < -std::log1p(-margin) ? Verdict::same : Verdict::inconclusive;
}

/// `half_width` gives the interval's half-width with so many more runs a side.
Judgement judge(double difference, const std::function<double(int64_t)>& half_width, double margin) {
  const auto verdict_with = [&](int64_t more) { return verdict_of(difference, half_width(more), margin); };
  Judgement judgement{.ratio = std::exp(difference), .verdict = verdict_with(0)};
  if (std::isfinite(half_width(0))) judgement.interval = around(difference, half_width(0));
  for (int64_t more = 1; judgement.verdict == Verdict::inconclusive && more < kMostRepeats;
       more += 1 + more / 50) {
    if (verdict_with(more) != Verdict::inconclusive) {
      judgement.more_repeats = more;
      break;
    }
  }
  return judgement;
}

std::function<double(int64_t)> welch_half_width(Speeds a, Speeds b, const Rules& rules) {
  return [=, variance_a = variance(logs(a)), variance_b = variance(logs(b))](int64_t more) {
    const auto count_a = static_cast<double>(std::ssize(a) + more);
    const auto count_b = static_cast<double>(std::ssize(b) + more);
    const double total = variance_a / count_a + variance_b / count_b;
    if (total == 0) return 0.0;
    const double share_a = variance_a / count_a / total;
    double degrees = 1 / (share_a * share_a / (count_a - 1) + (1 - share_a) * (1 - share_a) / (count_b - 1));
    // Welch's approximation overstates what two or three runs know when the other side has many. The smaller
    // side's own degrees of freedom are always safe.
    if (count_a != count_b && std::min(count_a, count_b) < 5) degrees = std::min(count_a, count_b) - 1;
    return critical_t(degrees, kAlpha / static_cast<double>(rules.comparisons)) * std::sqrt(total);
  };
}

}  // namespace

std::string to_string(Verdict verdict) {
  return std::array{"faster", "slower", "same", "inconclusive"}.at(static_cast<size_t>(verdict));
}

double critical_t(double degrees, double alpha) {
  return boost::math::quantile(boost::math::complement(boost::math::students_t(degrees), alpha / 2));
}

double geometric_mean(Speeds speeds) { return std::exp(mean(logs(speeds))); }

std::optional<Interval> geometric_mean_interval(Speeds speeds) {
  if (speeds.size() < 2) return std::nullopt;
  const auto count = static_cast<double>(speeds.size());
  return around(mean(logs(speeds)),
                critical_t(count - 1, kAlpha) * std::sqrt(variance(logs(speeds)) / count));
}

Judgement judge_independent(Speeds a, Speeds b, const Rules& rules) {
  const double difference = mean(logs(b)) - mean(logs(a));
  if (a.size() < 2 || b.size() < 2) return {.ratio = std::exp(difference)};
  return judge(difference, welch_half_width(a, b, rules), rules.margin);
}

bool are_apart(Speeds a, Speeds b, const Rules& rules) {
  return a.size() > 1 && b.size() > 1 &&
         std::abs(mean(logs(b)) - mean(logs(a))) > welch_half_width(a, b, rules)(0);
}

// The sequential t-test. Averaged over effects (in standard deviations) drawn from N(0, 1/c), the likelihood
// ratio of n pairs with sum S and sum of squares V is
//     sqrt(c / (n + c)) * ((n + c) V / ((n + c) V - S^2)) ^ (n / 2).
// With no effect that is a martingale whatever the variance, so by Ville's inequality the chance that it ever
// reaches 1 / alpha is at most alpha. The interval is the set of centres for which it has not.
Judgement judge_paired(Speeds a, Speeds b, const Rules& rules) {
  constexpr double kPrecision = 0.5;  // c: tuned for effects somewhat larger than the noise
  std::vector<double> differences = logs(b);
  for (size_t i = 0; i < differences.size(); ++i) differences[i] -= std::log(a[i]);
  if (differences.size() < 2) return {.ratio = std::exp(differences.at(0))};
  const double alpha = kAlpha / static_cast<double>(rules.comparisons);
  const double spread = variance(differences);
  const auto half_width = [&](int64_t more) -> double {
    const auto n = static_cast<double>(std::ssize(differences) + more);
    const double weight = n + kPrecision;
    const double bound = std::pow(weight / kPrecision / (alpha * alpha), 1 / n);
    if (weight <= bound * kPrecision) return INFINITY;
    return std::sqrt(spread * (n - 1) / n * weight * (bound - 1) / (weight - bound * kPrecision));
  };
  return judge(mean(differences), half_width, rules.margin);
}

}  // namespace bench::stats
