#include "bench/workloads/function/methods.h"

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
  switch (op) {
    case Op::neg: return a.neg();
    case Op::sqrt: return a.sqrt();
    case Op::exp: return a.exp();
    case Op::expm1: return a.expm1();
    case Op::log: return a.log();
    case Op::log1p: return a.log1p();
    case Op::sin: return a.sin();
    case Op::cos: return a.cos();
    case Op::tan: return a.tan();
    case Op::asin: return a.asin();
    case Op::acos: return a.acos();
    case Op::atan: return a.atan();
    case Op::sinh: return a.sinh();
    case Op::cosh: return a.cosh();
    case Op::tanh: return a.tanh();
    case Op::asinh: return a.asinh();
    case Op::acosh: return a.acosh();
    case Op::atanh: return a.atanh();
    case Op::erf: return a.erf();
    case Op::erfinv: return a.erfinv();
    case Op::floor: return a.floor();
    case Op::ceil: return a.ceil();
    case Op::add: return a.add(b);
    case Op::sub: return a.sub(b);
    case Op::mul: return a.mul(b);
    case Op::div: return a.div(b);
    case Op::pow: return a.pow(b);
    case Op::hypot: return a.hypot(b);
    case Op::atan2: return a.atan2(b);
    case Op::fmin: return a.fmin(b);
    case Op::fmax: return a.fmax(b);
    case Op::copysign: return a.copysign(b);
    case Op::lt: return a.lt(b).to(torch::kDouble);
    case Op::le: return a.le(b).to(torch::kDouble);
    case Op::eq: return a.eq(b).to(torch::kDouble);
    case Op::ne: return a.ne(b).to(torch::kDouble);
    case Op::logic_and: return a.logical_and(b).to(torch::kDouble);
    case Op::logic_or: return a.logical_or(b).to(torch::kDouble);
    case Op::sq: return a * a;
    case Op::twice: return a + a;
    case Op::inv: return a.reciprocal();
    case Op::logic_not: return a.eq(0).to(torch::kDouble);
    case Op::if_else_zero: return torch::where(a.eq(0), 0.0, b);
    case Op::fabs: return a.abs();
    case Op::sign: return torch::where(a.abs().gt(0), a.sign(), a);
    case Op::fmod: return a.fmod(b);
    case Op::remainder: return ieee_remainder(a, b);
    default: return a;
  }
  // clang-format on
}

}  // namespace

Step tensor_method(const kernels::Program& program, const Arrays& arrays, torch::Device device) {
  // For an instruction that reads or writes a column of an array, that column; for a constant, its value.
  std::vector<Tensor> ends;
  for (const kernels::Instruction& next : program.instructions) {
    if (next.op == Op::input) ends.push_back(arrays.inputs[next.a].select(1, next.b));
    if (next.op == Op::output) ends.push_back(arrays.outputs[next.result].select(1, next.b));
    if (next.op == Op::constant) ends.push_back(torch::full({1}, next.constant, torch::kDouble).to(device));
  }
  return [&program, ends, slots = std::vector<Tensor>(program.slots)]() mutable {
    auto end = ends.begin();
    for (const kernels::Instruction& next : program.instructions) {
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
