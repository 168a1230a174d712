#pragma once

#include <cmath>

#include "bench/results/spec.h"

namespace bench {

/// The worst relative error among some tensors, and which of them has it.
struct Check {
  double error = 0;
  double tolerance = 0;
  std::string where;

  bool holds() const { return error <= tolerance; }
  /// NaN is worst of all.
  void observe(double seen, const std::string& tensor) {
    if (!std::isnan(error) && !(seen <= error)) *this = {seen, tolerance, tensor};
  }
  /// For checks with tolerances of their own.
  void keep_worse(const Check& other) {
    if (!std::isnan(error) && !(other.error / other.tolerance <= error / tolerance)) *this = other;
  }
};

struct Verification {
  Spec spec;
  Check outputs;
  Check gradients;
  Check update;

  bool holds() const { return outputs.holds() && gradients.holds() && update.holds(); }
};

}  // namespace bench
