#include "base/stats/change_points.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

namespace bench::stats {
namespace {

using Cuts = std::vector<size_t>;

/// The share of 1,000 series, with that much noise about `level(i)`, whose cuts are the expected ones.
double share_found(size_t count, double noise, const std::function<double(size_t)>& level,
                   const Cuts& expected) {
  std::mt19937 random(count);
  std::normal_distribution<double> normal(0, noise);
  int found = 0;
  for (int series = 0; series < 1000; ++series) {
    std::vector<double> speeds(count);
    for (size_t i = 0; i < count; ++i) speeds[i] = level(i) * std::exp(normal(random));
    found += change_points(speeds) == expected ? 1 : 0;
  }
  return found / 1000.0;
}

TEST(ChangePoints, ASteadySeriesSeldomGetsOne) {
  for (const size_t count : {4, 6, 9, 20, 50}) {
    // 5%, and two standard errors of this simulation.
    EXPECT_GT(share_found(count, 0.1, [](size_t) { return 100; }, {}), 0.936) << count;
  }
}

TEST(ChangePoints, AMoveIsPlacedExactly) {
  EXPECT_GT(share_found(30, 0.015, [](size_t i) { return i < 19 ? 100 : 90; }, {19}), 0.95);
  EXPECT_GT(share_found(30, 0.015, [](size_t i) { return i < 29 ? 100 : 85; }, {29}), 0.95);
  EXPECT_GT(share_found(30, 0.015, [](size_t i) { return i < 12 || i >= 17 ? 100 : 85; }, {12, 17}), 0.95);
  EXPECT_GT(share_found(6, 0.015, [](size_t i) { return i < 3 ? 100 : 120; }, {3}), 0.95);
}

TEST(ChangePoints, ATinyMoveOrOneWithinTheRunsOwnNoiseIsNone) {
  EXPECT_EQ(change_points(std::vector<double>{100, 100, 100, 102, 102, 102}), Cuts());
  EXPECT_EQ(change_points(std::vector<double>{100, 100, 100, 110, 110, 110}), Cuts{3});
  EXPECT_EQ(change_points(std::vector<double>{100, 100, 100, 110, 110, 110}, 0.1), Cuts());
  EXPECT_EQ(change_points(std::vector<double>{100, 100, 10}), Cuts());
}

}  // namespace
}  // namespace bench::stats
