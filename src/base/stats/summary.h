#pragma once

#include <span>

namespace bench::stats {

// Each takes at least one value, and variance at least two.
double mean(std::span<const double> values);
double variance(std::span<const double> values);

/// Interpolates between order statistics, as NumPy does by default. `fraction` is from 0 to 1.
double quantile(std::span<const double> values, double fraction);
inline double median(std::span<const double> values) { return quantile(values, 0.5); }

}  // namespace bench::stats
