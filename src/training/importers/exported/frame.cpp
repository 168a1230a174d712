#include "frame.h"

#include <ATen/CPUGeneratorImpl.h>

#include "operators.h"
#include "ops/torch_settings.h"

namespace bench::exported {
namespace {

/// Dropout has that tag too, but is switched off instead.
bool only_draws(const Node& node) {
  return node.op->hasTag(at::Tag::nondeterministic_seeded) && !is_recurrent(node) && !node.is("rrelu") &&
         std::ranges::count(node.inputs, Argument::Kind::dropout, &Argument::kind) == 0;
}

}  // namespace

c10::IValue Frame::value_of(const Argument& argument) const {
  switch (argument.kind) {
    case Argument::Kind::constant:
      return argument.constant;
    case Argument::Kind::slot:
      return as_wanted(values[argument.slot], argument.type);
    case Argument::Kind::device:
      return device;
    case Argument::Kind::type:
      return type_for(argument.constant.toScalarType());
    case Argument::Kind::training:
      return training;
    case Argument::Kind::dropout:
      return training && !repeatable ? argument.constant : c10::IValue(0.0);
    case Argument::Kind::list:
      break;
  }
  c10::impl::GenericList list(argument.type->containedType(0));
  list.reserve(argument.items.size());
  for (const Argument& item : argument.items) list.push_back(value_of(item));
  return list;
}

void Frame::keep(const Argument& output, c10::IValue value) {
  if (output.kind != Argument::Kind::list) {
    if (output.kind == Argument::Kind::slot) values[output.slot] = std::move(value);
    return;
  }
  const c10::ArrayRef<c10::IValue> items = value.toListRef();
  TORCH_CHECK(items.size() == output.items.size(), "it gave ", items.size(), " tensors where the export had ",
              output.items.size());
  for (size_t i = 0; i < items.size(); ++i) keep(output.items[i], items[i]);
}

/// In float32, from a seed of its own, so that a float64 copy and any device get the same numbers.
void Frame::draw_on_cpu(const Node& node) {
  const Tensor like = node.inputs.empty() ? Tensor() : tensor_of(node.inputs[0]);
  const torch::NoGradGuard no_grad;
  for (size_t i = 0; i < stack_.size(); ++i) {
    c10::IValue& value = stack_[i];
    if (value.isDevice()) value = torch::Device(torch::kCPU);
    if (node.inputs[i].kind == Argument::Kind::type && c10::isFloatingType(value.toScalarType()))
      value = torch::kFloat;
    if (!value.isTensor()) continue;
    const Tensor tensor = value.toTensor();
    value = tensor.to(torch::kCPU, tensor.is_floating_point() ? torch::kFloat : tensor.scalar_type())
                .contiguous();
  }
  at::Generator(at::detail::getDefaultCPUGenerator()).set_current_seed(++draws_);
  node.op->callBoxed(stack_);
  const Tensor drawn = stack_.at(0).toTensor();
  const torch::ScalarType type = !drawn.is_floating_point()                   ? drawn.scalar_type()
                                 : like.defined() && like.is_floating_point() ? like.scalar_type()
                                                                              : weight_type;
  stack_[0] = node.name.ends_with('_') ? like.copy_(drawn) : drawn.to(device, type);
}

void Frame::call(const Node& node) {
  stack_.clear();
  for (const Argument& input : node.inputs) stack_.push_back(value_of(input));
  if (!node.op) {
    stack_ = {node.on_numbers(stack_)};
  } else if (repeatable && only_draws(node)) {
    draw_on_cpu(node);
  } else if (const auto type = autocast_type(device.type()); type && is_recurrent(node)) {
    // As for the built-in LSTM: oneDNN's cannot emulate a precision, and cuDNN's would compute in fp16.
    const WithoutOneDnn one_dnn;
    const WithoutCuDnn cu_dnn(type != torch::kHalf);
    node.op->callBoxed(stack_);
  } else {
    node.op->callBoxed(stack_);
  }
  for (size_t i = 0; i < std::min(node.outputs.size(), stack_.size()); ++i)
    keep(node.outputs[i], std::move(stack_[i]));
  stack_.clear();
}

}  // namespace bench::exported
