#pragma once

#include "results/compare/comparison.h"

namespace bench::report {

/// A comparison's rows, counted.
struct Tally {
  explicit Tally(const Comparison& comparison);

  double ratio() const { return only != nullptr ? only->judgement->ratio : stats::geometric_mean(ratios); }
  bool has(stats::Verdict verdict) const {
    return only != nullptr ? only->judgement->verdict == verdict : verdicts.contains(verdict);
  }

  std::vector<double> ratios;  // of the cases that have one
  std::set<stats::Verdict> verdicts;
  const Comparison::Row* only = nullptr;  // the score, or the one case
  size_t cases = 0;
  std::set<std::string> warnings;
};

}  // namespace bench::report
