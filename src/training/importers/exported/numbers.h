#pragma once

#include <ATen/core/ivalue.h>

namespace bench::exported {

/// Python's arithmetic on sizes.
struct NumberOperator {
  size_t operands;
  c10::IValue (*run)(c10::ArrayRef<c10::IValue>);
};

/// Null if `target` is none of them.
const NumberOperator* find_number_operator(const std::string& target);

}  // namespace bench::exported
