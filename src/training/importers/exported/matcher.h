// What the matchers of fusions share.
#pragma once

#include "bench/base/ranges.h"
#include "bench/ops/ops.h"
#include "fusions.h"
#include "ops/torch_settings.h"

namespace bench::exported {

using Nodes = std::vector<const Node*>;

/// The implementations were written for float32 networks, with or without autocast.
template <class Input>
bool is_plain(const Input& input, bool autocast) {
  if constexpr (std::same_as<Input, Tensor>) {
    if (!input.defined() || input.scalar_type() == torch::kLong) return true;
    return input.numel() > 0 && (input.scalar_type() == torch::kFloat ||
                                 (autocast && c10::isReducedFloatingType(input.scalar_type())));
  } else if constexpr (std::same_as<Input, ops::Tensors>) {
    return std::ranges::all_of(input, [&](const Tensor& one) { return is_plain(one, autocast); });
  } else {
    return true;
  }
}

/// Under autocast the CPU's ops give float32, where the graph's other operators may count on bf16.
inline bool may_fuse(const FusedCall& call) {
  const ops::Target& target = call.compute.target();
  return autocast_type(call.frame.device.type()) == target.autocast &&
         (!target.autocast || !target.host_kernels || keeps_exported_types(call.compute));
}

/// Hands `keep` the op's result, if it has an implementation for these inputs.
template <class Output, class... Inputs>
bool run_op(const FusedCall& call, const auto& keep, const ops::Op<Output(Inputs...)>& op,
            const std::type_identity_t<Inputs>&... inputs) {
  if (!may_fuse(call) || !(is_plain(inputs, call.compute.target().autocast.has_value()) && ...)) return false;
  const auto run = call.compute.find(op, inputs...);
  if (run == nullptr) return false;
  call.begin();
  keep(run(inputs...));
  return true;
}

inline Slot result_of(const Node& node) { return node.outputs[0].slot; }

/// The same, for a result that stands for that node's.
template <class Op, class... Inputs>
bool run_for(const Node* last, const FusedCall& call, const Op& op, const Inputs&... inputs) {
  return run_op(call, [&](const Tensor& y) { call.frame.values[result_of(*last)] = y; }, op, inputs...);
}

inline bool equals(const Argument* argument, double value) {
  return argument != nullptr && argument->kind == Argument::Kind::constant && argument->constant.isScalar() &&
         !argument->constant.isComplexDouble() && argument->constant.toScalar().toDouble() == value;
}

/// Of a constant that was wrapped as a tensor.
inline std::optional<double> wrapped_number(const Argument& argument) {
  const bool real = argument.constant.isTensor() && !argument.constant.toTensor().is_complex();
  return real ? std::optional(argument.constant.toTensor().item<double>()) : std::nullopt;
}

/// The one value that a list of sizes has throughout.
inline std::optional<int64_t> uniform(const Argument* argument) {
  if (argument == nullptr || !argument->constant.isIntList()) return std::nullopt;
  const std::vector<int64_t> sizes = argument->constant.toIntVector();
  return !sizes.empty() && std::ranges::count(sizes, sizes[0]) == std::ssize(sizes) ? std::optional(sizes[0])
                                                                                    : std::nullopt;
}

class Matcher {
 public:
  Matcher(const Program& program, const Flow& flow, std::vector<Fusion>& fusions)
      : program_(program), flow_(flow), fusions_(fusions) {
    for (const Weight& weight : program.weights) weights_.insert(weight.slot);
  }
  virtual ~Matcher() = default;

  void match_all() {
    for (const Node& node : program_.nodes) {
      if (node.op && !node.outputs.empty() && node.outputs[0].kind == Argument::Kind::slot) match(&node);
    }
  }

 protected:
  virtual void match(const Node* node) = 0;

  void add(const Nodes& nodes, std::function<bool(const FusedCall&)> attempt) {
    if (std::ranges::any_of(nodes, [&](const Node* node) { return node->region != nodes[0]->region; }))
      return;
    std::vector<size_t> numbers =
        mapped(nodes, [&](const Node* node) -> size_t { return node - program_.nodes.data(); });
    std::ranges::sort(numbers);
    fusions_.push_back({numbers, std::move(attempt)});
  }

  /// The operator of that name that alone uses the node's result, or null.
  const Node* after(const Node* node, std::string_view name) const {
    if (node == nullptr || flow_.is_result(result_of(*node)) || flow_.users(result_of(*node)).size() != 1)
      return nullptr;
    const Node& user = program_.nodes[flow_.users(result_of(*node))[0]];
    return user.is(name) && gives_one(user) ? &user : nullptr;
  }
  static bool gives_one(const Node& node) {
    return node.outputs.size() == 1 && node.outputs[0].kind == Argument::Kind::slot &&
           node.input("out") == nullptr;
  }
  /// Of an add or a mul of the node's result and another tensor, that one.
  const Argument* partner(const Node* node, const Node* user) const {
    if (user == nullptr || (user->input("alpha") != nullptr && !equals(user->input("alpha"), 1)))
      return nullptr;
    const bool first = user->inputs[0].is_slot(result_of(*node));
    if (!first && user->name.ends_with('_')) return nullptr;  // it changes the other
    const Argument& other = user->inputs[first ? 1 : 0];
    return rank(other) > 0 ? &other : nullptr;
  }
  bool is_weight(const Argument* argument, bool optional = false) const {
    if (argument == nullptr) return false;
    return argument->kind == Argument::Kind::slot ? weights_.contains(argument->slot)
                                                  : optional && argument->constant.isNone();
  }
  int64_t rank(const Argument& argument) const {
    const bool is_tensor = argument.kind == Argument::Kind::slot && program_.tensors[argument.slot];
    return is_tensor ? std::ssize(program_.tensors[argument.slot]->sizes) : -1;
  }
  /// Any bias has one value for each of the weight's rows, where LibTorch would broadcast others.
  bool has_weights(const Node* node, int64_t weight_rank) const {
    const Argument* weight = node->input("weight");
    const Argument* bias = node->input("bias");
    if (!is_weight(weight) || rank(*weight) != weight_rank || !is_weight(bias, /*optional=*/true))
      return false;
    const auto rows = [&](const Argument* one) { return program_.tensors[one->slot]->sizes[0].example; };
    return (rank(*bias) < 0 || (rank(*bias) == 1 && rows(bias) == rows(weight))) && gives_one(*node) &&
           rank(node->inputs[0]) > 0;
  }

  const Program& program_;
  const Flow& flow_;

 private:
  std::vector<Fusion>& fusions_;
  std::set<Slot> weights_;
};

void match_pictures(const Program& program, const Flow& flow, std::vector<Fusion>& fusions);
void match_transformers(const Program& program, const Flow& flow, std::vector<Fusion>& fusions);

}  // namespace bench::exported
