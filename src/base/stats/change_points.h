#pragma once

#include <vector>

#include "inference.h"

namespace bench::stats {

inline constexpr size_t kLeastSeries = 4;

/// Where a series of speeds moves to another level: the position of the first at each new one. A move counts
/// if it is 3% or more, and stands out of the scatter about the levels. That scatter is taken to be at least
/// `least_noise`, as a fraction. Of series with no move, at most about one in twenty is given one.
std::vector<size_t> change_points(Speeds speeds, double least_noise = 0);

}  // namespace bench::stats
