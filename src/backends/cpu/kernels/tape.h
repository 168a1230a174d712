#pragma once

#include "algorithm.h"

namespace bench::kernels {

/// An algorithm rewritten for a machine with one accumulator, so that a value that is used once stays in
/// registers.
struct Tape {
  static constexpr int32_t kNone = -1;

  enum class Action : uint8_t {
    add,
    subtract,
    subtract_from,
    multiply,
    divide,
    divide_into,  // with slot a
    negate,
    square,
    add_products,
    subtract_products,
    subtract_from_product,  // of `b` pairs of slots in `factors`, from `a` on
    apply                   // `op` to slots a and b, without the accumulator
  };

  struct Step {
    Action action;
    Op op;
    int32_t load = kNone;  // the slot that the accumulator starts from
    int32_t a = kNone, b = kNone;
    int32_t store = kNone;
  };

  std::vector<Step> steps;
  std::vector<int32_t> factors;
  std::vector<std::pair<int32_t, double>> constants;
  std::vector<std::vector<int32_t>> inputs, outputs;  // the slot of each value
  int32_t slots = 0;
};

Tape record_tape(const Algorithm& algorithm);

}  // namespace bench::kernels
