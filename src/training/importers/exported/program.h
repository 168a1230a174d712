// An exported graph as bench keeps it: one list of operators that read and write numbered slots.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/types.h>

#include <map>

namespace bench::exported {

using torch::Tensor;
using Slot = size_t;

struct Size {
  std::optional<int64_t> example;  // none if it depends on the data
  std::string symbol;              // if it may vary: a name, or else an expression of names

  bool operator==(const Size&) const = default;
};

struct TensorMeta {
  torch::ScalarType type = torch::kFloat;
  std::vector<Size> sizes;

  /// Throws Error if the data decides one.
  std::vector<int64_t> example_shape() const;
};

struct Argument {
  enum class Kind {
    constant,
    slot,
    list,
    device,    // the run's
    type,      // the constant, or the type that the weights have since been cast to
    training,  // whether the network is training
    dropout,   // the constant, or 0 where there is to be no dropout
  };
  Kind kind = Kind::constant;
  c10::IValue constant;
  Slot slot = 0;
  std::vector<Argument> items;
  c10::TypePtr type;  // as the operator wants it

  bool is_slot(Slot other) const { return kind == Kind::slot && slot == other; }
  std::vector<Slot> slots() const;
};

/// What `with torch.no_grad()`, `with torch.autocast()` and torch.cond put around some operators.
struct Region {
  bool no_gradients = false;
  std::optional<std::optional<torch::ScalarType>> autocast;
  std::optional<Slot> condition;

  bool operator==(const Region&) const = default;
};

struct Node {
  std::string name;                       // such as add_, without its overload
  std::optional<c10::OperatorHandle> op;  // none for arithmetic on sizes
  c10::IValue (*on_numbers)(c10::ArrayRef<c10::IValue>) = nullptr;
  std::vector<Argument> inputs;  // all that its schema has
  std::vector<Argument> outputs;
  Region region;
  std::vector<std::string> modules;  // the paths of those that it is in, from the outermost
  bool evaluates = false;            // it was exported in evaluation mode

  /// Null if its schema has none of that name.
  const Argument* input(std::string_view argument) const;
  Argument* input(std::string_view argument) {
    return const_cast<Argument*>(std::as_const(*this).input(argument));
  }
  /// In place or not.
  bool is(std::string_view base) const {
    return name.starts_with(base) && (name.size() == base.size() || name.substr(base.size()) == "_");
  }
  std::vector<Slot> reads() const;
  std::vector<Slot> results() const;
};

struct Weight {
  enum class Kind { parameter, buffer, constant };
  std::string name;
  Kind kind;
  Slot slot;
  std::optional<Slot> next;  // what the graph leaves to be copied into it
};

struct NamedSlot {
  std::string name;
  Slot slot;
};

struct Program {
  std::vector<Node> nodes;
  std::vector<std::optional<TensorMeta>> tensors;  // by slot; none for a number
  std::vector<Weight> weights;
  std::vector<NamedSlot> inputs;                              // the tensors among them
  std::vector<NamedSlot> outputs;                             // likewise
  std::map<std::string, std::pair<int64_t, int64_t>> ranges;  // of the symbols
  std::map<std::string, std::string> module_types;            // by path
  bool has_training_layers = false;                           // of dropout, BatchNorm and recurrent layers
  bool from_transformers = false;                             // some of its modules are that library's
};

}  // namespace bench::exported
