#include "program.h"

#include "bench/base/error.h"

namespace bench::exported {
namespace {

std::vector<Slot> slots_in(const std::vector<Argument>& arguments) {
  std::vector<Slot> slots;
  for (const Argument& argument : arguments) std::ranges::copy(argument.slots(), std::back_inserter(slots));
  return slots;
}

}  // namespace

std::vector<int64_t> TensorMeta::example_shape() const {
  std::vector<int64_t> shape;
  for (const Size& size : sizes) {
    if (!size.example) throw Error("has an input of unknown size; export it with no size marked as unbacked");
    shape.push_back(*size.example);
  }
  return shape;
}

std::vector<Slot> Argument::slots() const { return kind == Kind::slot ? std::vector{slot} : slots_in(items); }

const Argument* Node::input(std::string_view argument) const {
  const std::optional<int> index = op ? op->schema().argumentIndexWithName(argument) : std::nullopt;
  return index ? &inputs[*index] : nullptr;
}

std::vector<Slot> Node::reads() const {
  std::vector<Slot> slots = slots_in(inputs);
  if (region.condition) slots.push_back(*region.condition);
  return slots;
}

std::vector<Slot> Node::results() const { return slots_in(outputs); }

}  // namespace bench::exported
