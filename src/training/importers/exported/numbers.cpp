#include "numbers.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

namespace bench::exported {
namespace {

using Numbers = c10::ArrayRef<c10::IValue>;

/// A double holds any size exactly.
double real_of(const c10::IValue& number) { return number.toScalar().toDouble(); }

c10::IValue whole(double value) { return c10::Scalar(value).toLong(); }

/// Whole if its operands are.
template <auto kFunction>
c10::IValue arithmetic(Numbers x) {
  const double result = kFunction(real_of(x.front()), real_of(x.back()));
  return x.front().isDouble() || x.back().isDouble() ? c10::IValue(result) : whole(result);
}

template <class Comparison>
c10::IValue compared(Numbers x) {
  return Comparison()(real_of(x[0]), real_of(x[1]));
}

}  // namespace

const NumberOperator* find_number_operator(const std::string& target) {
  using c10::IValue;
  static const std::map<std::string, NumberOperator> operators = {
      {"_operator.add", {2, arithmetic<std::plus<>{}>}},
      {"_operator.sub", {2, arithmetic<std::minus<>{}>}},
      {"_operator.mul", {2, arithmetic<std::multiplies<>{}>}},
      {"_operator.floordiv", {2, arithmetic<[](double a, double b) { return std::floor(a / b); }>}},
      {"_operator.mod", {2, arithmetic<[](double a, double b) { return a - b * std::floor(a / b); }>}},
      {"_operator.pow", {2, arithmetic<[](double a, double b) { return std::pow(a, b); }>}},
      {"_operator.neg", {1, arithmetic<[](double a, double /*a*/) { return -a; }>}},
      {"_operator.pos", {1, [](Numbers x) { return x[0]; }}},
      {"_operator.truediv", {2, [](Numbers x) { return IValue(real_of(x[0]) / real_of(x[1])); }}},
      {"_operator.eq", {2, compared<std::equal_to<>>}},
      {"_operator.ne", {2, compared<std::not_equal_to<>>}},
      {"_operator.lt", {2, compared<std::less<>>}},
      {"_operator.le", {2, compared<std::less_equal<>>}},
      {"_operator.gt", {2, compared<std::greater<>>}},
      {"_operator.ge", {2, compared<std::greater_equal<>>}},
      {"_operator.and_", {2, [](Numbers x) { return IValue(x[0].toBool() && x[1].toBool()); }}},
      {"_operator.or_", {2, [](Numbers x) { return IValue(x[0].toBool() || x[1].toBool()); }}},
      {"math.trunc", {1, [](Numbers x) { return whole(std::trunc(real_of(x[0]))); }}},
      {"torch.sym_int", {1, [](Numbers x) { return whole(std::trunc(real_of(x[0]))); }}},
      {"torch.sym_float", {1, [](Numbers x) { return IValue(real_of(x[0])); }}},
      {"torch._sym_sqrt", {1, [](Numbers x) { return IValue(std::sqrt(real_of(x[0]))); }}},
      {"torch.sym_max", {2, [](Numbers x) { return std::ranges::max(x[0], x[1], {}, real_of); }}},
      {"torch.sym_min", {2, [](Numbers x) { return std::ranges::min(x[0], x[1], {}, real_of); }}},
      {"torch.sym_not", {1, [](Numbers x) { return IValue(!x[0].toBool()); }}},
      {"torch.sym_ite", {3, [](Numbers x) { return x[0].toBool() ? x[1] : x[2]; }}}};
  const auto found = operators.find(target);
  return found != operators.end() ? &found->second : nullptr;
}

}  // namespace bench::exported
