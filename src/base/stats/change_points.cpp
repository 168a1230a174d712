// Binary segmentation proposes cuts, and then the weakest is taken back until all pass a t-test. Proposing
// first lets a dip that recovers be found, though neither of its cuts would pass alone.
#include "change_points.h"

#include <algorithm>
#include <cmath>

namespace bench::stats {
namespace {

constexpr double kAlpha = 0.05;
constexpr double kLeastMove = 0.03;
constexpr size_t kMostCuts = 8;

class Series {
 public:
  explicit Series(Speeds speeds) {
    for (const double speed : speeds) {
      const double value = std::log(speed / speeds[0]);
      sums_.push_back(sums_.back() + value);
      squares_ += value * value;
    }
  }

  double mean(size_t from, size_t to) const {
    return (sums_[to] - sums_[from]) / static_cast<double>(to - from);
  }
  double move(size_t from, size_t cut, size_t to) const { return std::abs(mean(cut, to) - mean(from, cut)); }

  /// By how much the cut lowers the sum of squares.
  double gain(size_t from, size_t cut, size_t to) const {
    return std::pow(move(from, cut, to), 2) * static_cast<double>((cut - from) * (to - cut)) /
           static_cast<double>(to - from);
  }

  /// The variance about the levels. `bounds` has the two ends and the cuts.
  double scatter(const std::vector<size_t>& bounds) const {
    double squares = squares_;
    for (size_t i = 1; i < bounds.size(); ++i)
      squares -= std::pow(mean(bounds[i - 1], bounds[i]), 2) * static_cast<double>(bounds[i] - bounds[i - 1]);
    return std::max(0.0, squares) / static_cast<double>(bounds.back() + 1 - bounds.size());
  }

 private:
  std::vector<double> sums_ = {0};
  double squares_ = 0;
};

/// The gain and the position of the best cut between the bounds.
std::pair<double, size_t> best_cut(const Series& series, size_t from, size_t to) {
  std::pair<double, size_t> best = {-1, 0};
  for (size_t cut = from + 1; cut < to; ++cut) best = std::max(best, {series.gain(from, cut, to), cut});
  return best;
}

}  // namespace

std::vector<size_t> change_points(Speeds speeds, double least_noise) {
  const size_t count = speeds.size();
  if (count < kLeastSeries) return {};
  const Series series(speeds);
  std::vector<size_t> bounds = {0, count};
  for (size_t cuts = 0; cuts < std::min(kMostCuts, count / 3); ++cuts) {
    std::pair<double, size_t> best = {-1, 0};
    for (size_t i = 1; i < bounds.size(); ++i)
      best = std::max(best, best_cut(series, bounds[i - 1], bounds[i]));
    bounds.insert(std::ranges::lower_bound(bounds, best.second), best.second);
  }
  while (bounds.size() > 2) {
    for (size_t i = 1; i + 1 < bounds.size(); ++i)
      bounds[i] = best_cut(series, bounds[i - 1], bounds[i + 1]).second;
    const size_t cuts = bounds.size() - 2;
    std::pair<double, size_t> weakest = {INFINITY, 0};
    for (size_t i = 1; i <= cuts; ++i) {
      const bool small = series.move(bounds[i - 1], bounds[i], bounds[i + 1]) < kLeastMove;
      weakest = std::min(weakest, {small ? 0 : series.gain(bounds[i - 1], bounds[i], bounds[i + 1]), i});
    }
    // A cut was chosen from `count` places, and two or more could pick any stretch out of the noise.
    const auto choices = static_cast<double>(cuts > 1 ? count * count : count);
    const double t = critical_t(static_cast<double>(count - cuts - 1), kAlpha / choices);
    if (weakest.first > t * t * std::max(series.scatter(bounds), least_noise * least_noise)) break;
    bounds.erase(bounds.begin() + static_cast<std::ptrdiff_t>(weakest.second));
  }
  return {bounds.begin() + 1, bounds.end() - 1};
}

}  // namespace bench::stats
