#pragma once

#include "program.h"

namespace bench::exported {

/// The values of one pass through a program.
struct Frame {
  std::vector<c10::IValue> values;  // by slot
  torch::Device device = torch::kCPU;
  bool training = false;
  bool repeatable = false;
  /// The type of the weights when they were exported, and now.
  torch::ScalarType exported_type = torch::kFloat;
  torch::ScalarType weight_type = torch::kFloat;

  torch::ScalarType type_for(torch::ScalarType type) const {
    return type == exported_type || (weight_type == torch::kDouble && c10::isFloatingType(type)) ? weight_type
                                                                                                 : type;
  }
  c10::IValue value_of(const Argument& argument) const;
  /// Undefined for none.
  Tensor tensor_of(const Argument& argument) const {
    return argument.kind == Argument::Kind::slot && values[argument.slot].isTensor()
               ? values[argument.slot].toTensor()
               : Tensor();
  }

  /// Runs it as it is, and keeps its results.
  void call(const Node& node);

 private:
  void keep(const Argument& output, c10::IValue value);
  void draw_on_cpu(const Node& node);

  torch::jit::Stack stack_;
  uint64_t draws_ = 0;
};

}  // namespace bench::exported
