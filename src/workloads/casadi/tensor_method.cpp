#include "methods.h"

namespace bench::function {
namespace {

using kernels::Op;
using torch::Tensor;

/// C's remainder(), whose quotient is rounded to the nearest, and to even on a tie. LibTorch's is Python's %.
Tensor ieee_remainder(const Tensor& a, const Tensor& b) {
  const Tensor size = b.abs();
  Tensor rest = a.abs().fmod(2 * size);
  rest = torch::where(2 * rest > size,
                      torch::where(2 * (rest - size) >= size, rest - size - size, rest - size), rest);
  return torch::where(a.signbit(), -rest, rest);
}

Tensor operate(Op op, const Tensor& a, const Tensor& b) {
  // clang-format off
#define UNARY(name) case Op::name: return a.name();
#define BINARY(name) case Op::name: return a.name(b);
#define COMPARISON(name) case Op::name: return a.name(b).to(torch::kDouble);
  switch (op) {
    UNARY(neg) UNARY(sqrt) UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p)
    UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
    UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
    UNARY(erf) UNARY(erfinv) UNARY(floor) UNARY(ceil)
    BINARY(add) BINARY(sub) BINARY(mul) BINARY(div) BINARY(pow) BINARY(hypot)
    BINARY(atan2) BINARY(fmin) BINARY(fmax) BINARY(copysign) BINARY(fmod)
    COMPARISON(lt) COMPARISON(le) COMPARISON(eq) COMPARISON(ne)
    case Op::logic_and: return a.logical_and(b).to(torch::kDouble);
    case Op::logic_or: return a.logical_or(b).to(torch::kDouble);
    case Op::sq: return a * a;
    case Op::twice: return a + a;
    case Op::inv: return a.reciprocal();
    case Op::logic_not: return a.eq(0).to(torch::kDouble);
    case Op::if_else_zero: return torch::where(a.eq(0), 0.0, b);
    case Op::fabs: return a.abs();
    case Op::sign: return torch::where(a.abs().gt(0), a.sign(), a);
    case Op::remainder: return ieee_remainder(a, b);
    default: return a;
  }
#undef UNARY
#undef BINARY
#undef COMPARISON
  // clang-format on
}

}  // namespace

Step tensor_method(const kernels::Algorithm& algorithm, const Arrays& arrays, torch::Device device) {
  // For an instruction that reads or writes a column of an array, that column; for a constant, its value.
  std::vector<Tensor> ends;
  for (const kernels::Instruction& next : algorithm.instructions) {
    if (next.op == Op::input) ends.push_back(arrays.inputs[next.a].select(1, next.b));
    if (next.op == Op::output) ends.push_back(arrays.outputs[next.result].select(1, next.b));
    if (next.op == Op::constant) ends.push_back(torch::full({1}, next.constant, torch::kDouble).to(device));
  }
  return [&algorithm, ends, slots = std::vector<Tensor>(algorithm.slots)]() mutable {
    auto end = ends.begin();
    for (const kernels::Instruction& next : algorithm.instructions) {
      if (next.op == Op::output) {
        (end++)->copy_(slots[next.a]);
      } else {
        slots[next.result] =
            operand_count(next.op) == 0 ? *end++ : operate(next.op, slots[next.a], slots[next.b]);
      }
    }
  };
}

}  // namespace bench::function
