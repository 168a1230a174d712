// A straight line of scalar float64 instructions, as CasADi's SX functions are, and its evaluation on vector
// lanes.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels.h"

// X(name, operands, what it computes from a and b, CasADi's name). The expression is both C++ and CUDA.
// clang-format off
#define BENCH_OPERATIONS(X) \
  X(assign, 1, a, ASSIGN) X(add, 2, a + b, ADD) X(sub, 2, a - b, SUB) X(mul, 2, a * b, MUL) \
  X(div, 2, a / b, DIV) X(neg, 1, -a, NEG) X(sq, 1, a * a, SQ) X(twice, 1, 2 * a, TWICE) \
  X(inv, 1, 1 / a, INV) X(sqrt, 1, sqrt(a), SQRT) X(pow, 2, pow(a, b), POW) X(exp, 1, exp(a), EXP) \
  X(expm1, 1, expm1(a), EXPM1) X(log, 1, log(a), LOG) X(log1p, 1, log1p(a), LOG1P) \
  X(hypot, 2, hypot(a, b), HYPOT) X(sin, 1, sin(a), SIN) X(cos, 1, cos(a), COS) X(tan, 1, tan(a), TAN) \
  X(asin, 1, asin(a), ASIN) X(acos, 1, acos(a), ACOS) X(atan, 1, atan(a), ATAN) \
  X(atan2, 2, atan2(a, b), ATAN2) X(sinh, 1, sinh(a), SINH) X(cosh, 1, cosh(a), COSH) \
  X(tanh, 1, tanh(a), TANH) X(asinh, 1, asinh(a), ASINH) X(acosh, 1, acosh(a), ACOSH) \
  X(atanh, 1, atanh(a), ATANH) X(erf, 1, erf(a), ERF) X(erfinv, 1, erfinv(a), ERFINV) X(lt, 2, a < b, LT) \
  X(le, 2, a <= b, LE) X(eq, 2, a == b, EQ) X(ne, 2, a != b, NE) X(logic_not, 1, a == 0, NOT) \
  X(logic_and, 2, a != 0 && b != 0, AND) X(logic_or, 2, a != 0 || b != 0, OR) \
  X(if_else_zero, 2, a == 0 ? 0 : b, IF_ELSE_ZERO) X(fmin, 2, fmin(a, b), FMIN) \
  X(fmax, 2, fmax(a, b), FMAX) X(floor, 1, floor(a), FLOOR) X(ceil, 1, ceil(a), CEIL) \
  X(fmod, 2, fmod(a, b), FMOD) X(remainder, 2, remainder(a, b), REMAINDER) X(fabs, 1, fabs(a), FABS) \
  X(sign, 1, a < 0 ? -1 : a > 0 ? 1 : a, SIGN) X(copysign, 2, copysign(a, b), COPYSIGN)
// clang-format on

namespace bench::kernels {

enum class Op : uint8_t {
#define BENCH_NAME(name, operands, expression, code) name,
  BENCH_OPERATIONS(BENCH_NAME)
#undef BENCH_NAME
      constant,
  input,
  output
};

/// 0 for the last three.
int operand_count(Op op);

/// `result`, `a` and `b` are work slots, which are reused. An input's `a` and an output's `result` say which
/// of them it is, and `b` which of its values.
struct Instruction {
  Op op;
  int32_t result = 0, a = 0, b = 0;
  double constant = 0;
};

struct Algorithm {
  std::vector<Instruction> instructions;
  int64_t slots = 0;
  std::vector<int64_t> inputs, outputs;  // how many values each has
};

struct Tape;

/// Evaluates an algorithm for many instances, a block of them across the lanes of a few vectors at a time. A
/// product that is only added or subtracted is fused, and so rounded once.
class LaneEvaluator {
 public:
  LaneEvaluator(const Algorithm& algorithm, Pool pool);
  ~LaneEvaluator();

  /// Each array is batch x values.
  void evaluate(int64_t batch, std::span<const double* const> inputs, std::span<double* const> outputs) const;

 private:
  Pool pool_;
  std::unique_ptr<const Tape> tape_;
  std::vector<std::vector<double>> mutable work_;  // for each thread
};

/// The inverse of erf, which C lacks.
double erfinv(double value);

}  // namespace bench::kernels
