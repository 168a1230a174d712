#include "inference.h"

#include <algorithm>
#include <array>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <functional>

#include "bench/base/ranges.h"
#include "summary.h"

namespace bench::stats {
namespace {

constexpr double kAlpha = 0.05;
constexpr double kEarlyShare = 0.2;  // of that chance, for all the looks at pairs before the last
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

using HalfWidth = std::function<double(int64_t more_runs)>;

std::optional<int64_t> fewest_more(const std::function<bool(int64_t)>& suffice) {
  for (int64_t more = 1; more < kMostRepeats; more += 1 + more / 50) {
    if (suffice(more)) return more;
  }
  return std::nullopt;
}

/// `a` and `b` are means of logarithms. `predicted` gives the half-width that more runs a side would bring.
Judgement judge(double a, double b, double half_width, const HalfWidth& predicted, double margin) {
  const double difference = b - a;
  Judgement judgement{.a = std::exp(a),
                      .b = std::exp(b),
                      .ratio = std::exp(difference),
                      .verdict = verdict_of(difference, half_width, margin)};
  if (std::isfinite(half_width)) judgement.interval = around(difference, half_width);
  if (judgement.verdict == Verdict::inconclusive) {
    judgement.more_repeats = fewest_more([&](int64_t more) {
      return verdict_of(difference, predicted(more), margin) != Verdict::inconclusive;
    });
  }
  const double limit = std::log1p(-margin);
  const double deciding = difference <= limit ? -difference : difference - limit;
  if (half_width > deciding)
    judgement.more_to_decide = fewest_more([&](int64_t more) { return predicted(more) < deciding; });
  return judgement;
}

Judgement ratio_alone(double a, double b) {
  return {.a = std::exp(a), .b = std::exp(b), .ratio = std::exp(b - a)};
}

// The sequential t-test. Averaged over effects (in standard deviations) drawn from N(0, 1/c), the likelihood
// ratio of n values with sum S and sum of squares V is
//     sqrt(c / (n + c)) * ((n + c) V / ((n + c) V - S^2)) ^ (n / 2).
// With no effect that is a martingale whatever the variance, so by Ville's inequality the chance that it ever
// reaches 1 / alpha is at most alpha. This is the t at which it does.
double sequential_t(double n, double alpha) {
  constexpr double kPrecision =
      0.02;  // c: tuned for effects far above the noise; the last look finds the rest
  const double weight = n + kPrecision;
  const double bound = std::pow(weight / kPrecision / (alpha * alpha), 1 / n);
  if (weight <= bound * kPrecision) return INFINITY;
  return std::sqrt((n - 1) * weight * (bound - 1) / (weight - bound * kPrecision));
}

/// A fifth at each end, but the first three pairs are always kept.
int64_t trimmed_of(int64_t pairs) { return std::max<int64_t>(0, pairs - 3) / 5; }

HalfWidth welch_half_width(Speeds a, Speeds b, const Rules& rules) {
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
  if (a.size() < 2 || b.size() < 2) return ratio_alone(mean(logs(a)), mean(logs(b)));
  const HalfWidth half_width = welch_half_width(a, b, rules);
  return judge(mean(logs(a)), mean(logs(b)), half_width(0), half_width, rules.margin);
}

bool are_apart(Speeds a, Speeds b, const Rules& rules) {
  return a.size() > 1 && b.size() > 1 &&
         std::abs(mean(logs(b)) - mean(logs(a))) > welch_half_width(a, b, rules)(0);
}

// Tukey and McLaughlin's t for a trimmed mean: the spread is that of the winsorized values, and the pairs
// that are kept give the degrees of freedom.
Judgement judge_paired(Speeds a, Speeds b, const Rules& rules) {
  std::vector<std::pair<double, double>> pairs;  // the difference, then A
  pairs.reserve(a.size());
  for (size_t i = 0; i < a.size(); ++i) pairs.emplace_back(std::log(b[i] / a[i]), std::log(a[i]));
  std::ranges::sort(pairs);
  const int64_t count = std::ssize(pairs);
  const int64_t trimmed = trimmed_of(count);
  const auto kept = std::span(pairs).subspan(trimmed, count - 2 * trimmed);
  const double log_a = mean(mapped(kept, [](const auto& pair) { return pair.second; }));
  const double log_b = log_a + mean(mapped(kept, [](const auto& pair) { return pair.first; }));
  if (count < 2) return ratio_alone(log_a, log_b);

  const double winsorized = variance(mapped(pairs, [&](const auto& pair) {
    return std::clamp(pair.first, kept.front().first, kept.back().first);
  }));
  const double error = std::sqrt(winsorized * static_cast<double>(count - 1) /
                                 static_cast<double>(kept.size() * (kept.size() - 1)));
  const double alpha = kAlpha / static_cast<double>(rules.comparisons);
  const auto half_width = [&](int64_t more, bool last_look) -> double {
    const auto n = static_cast<double>(count + more - 2 * trimmed_of(count + more));
    const double t =
        last_look ? critical_t(n - 1, (1 - kEarlyShare) * alpha) : sequential_t(n, kEarlyShare * alpha);
    return std::isinf(t)
               ? t
               : t * error * std::sqrt(static_cast<double>(count) / static_cast<double>(count + more));
  };
  Judgement judgement = judge(
      log_a, log_b, half_width(0, rules.last_look),
      [&](int64_t more) { return half_width(more, /*last_look=*/true); }, rules.margin);
  judgement.trimmed = trimmed;
  return judgement;
}

}  // namespace bench::stats
