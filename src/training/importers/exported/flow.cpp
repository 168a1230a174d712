#include "flow.h"

#include <numeric>

namespace bench::exported {
namespace {

/// Its first result may be its first argument, or a view of it.
bool may_alias(const Node& node) {
  if (!node.op || node.inputs.empty() || node.inputs[0].kind != Argument::Kind::slot) return false;
  return node.op->schema().arguments()[0].alias_info() != nullptr || node.name.ends_with("dropout") ||
         node.name == "type_as";
}

/// Its results have no values but those of this argument, and padding.
bool passes_on(const Node& node, Slot slot) {
  static const std::set<std::string> copies = {
      "clone", "_to_copy", "type_as", "pad",   "constant_pad_nd", "cat",         "stack",       "flip",
      "roll",  "repeat",   "gather",  "index", "index_select",    "masked_fill", "masked_fill_"};
  if (!node.op || node.inputs.empty()) return false;
  if (node.name == "where") return node.inputs.size() == 3 && !node.inputs[0].is_slot(slot);
  return std::ranges::count(node.inputs[0].slots(), slot) > 0 &&
         (copies.contains(node.name) || (may_alias(node) && !node.op->schema().is_mutable()));
}

/// The argument that has the indices, the one that they index, and along what.
std::optional<std::tuple<const Argument*, const Argument*, int64_t>> indexing_of(const Node& node) {
  if (node.name.find("embedding") != std::string::npos)
    return std::tuple(node.input("indices"), node.input("weight"), 0);
  if (node.name == "cross_entropy_loss" || node.name.starts_with("nll_loss"))
    return std::tuple(node.input("target"), node.input("self"), 1);
  if (const Argument* list = node.input("indices"); list != nullptr && !list->items.empty())
    return std::tuple(list->items.data(), node.input("self"), 0);
  const Argument* dimension = node.input("dim");
  if (dimension != nullptr && dimension->constant.isInt())
    return std::tuple(node.input("index"), node.input("self"), dimension->constant.toInt());
  return std::nullopt;
}

}  // namespace

Flow::Flow(const Program& program)
    : program_(program), users_(program.tensors.size()), roots_(program.tensors.size()) {
  std::iota(roots_.begin(), roots_.end(), 0);
  for (const NamedSlot& input : program.inputs) from_inputs_.insert(input.slot);
  for (size_t i = 0; i < program.nodes.size(); ++i) {
    const Node& node = program.nodes[i];
    const bool from_inputs =
        std::ranges::any_of(node.reads(), [&](Slot slot) { return depends_on_inputs(slot); });
    for (const Slot slot : node.reads()) users_[slot].push_back(i);
    for (const Slot slot : changed_by(node)) changed_[slot] = &node;
    for (const Slot slot : node.results()) {
      makers_[slot] = i;
      if (from_inputs) from_inputs_.insert(slot);
      if (may_alias(node)) roots_[slot] = roots_[node.inputs[0].slot];
    }
  }
  for (const NamedSlot& output : program.outputs) results_.insert(output.slot);
  for (const Weight& weight : program.weights) {
    if (weight.next) results_.insert(*weight.next);
    if (weight.kind == Weight::Kind::parameter) parameters_.insert(weight.slot);
  }
}

bool Flow::loses_an_input(const Node& node) const {
  return std::ranges::any_of(node.reads(),
                             [&](Slot slot) { return is_changed(slot) && changed_.at(root(slot)) > &node; });
}

std::vector<Slot> Flow::changed_by(const Node& node) const {
  std::vector<Slot> changed;
  for (size_t i = 0; node.op && i < node.inputs.size(); ++i) {
    const c10::Argument& argument = node.op->schema().arguments()[i];
    // BatchNorm's schema does not own up to it.
    if ((argument.alias_info() == nullptr || !argument.alias_info()->isWrite()) &&
        !argument.name().starts_with("running_"))
      continue;
    for (const Slot slot : node.inputs[i].slots()) changed.push_back(root(slot));
  }
  return changed;
}

std::optional<Flow::Indexed> Flow::indexed_by(Slot slot) const {
  std::optional<Indexed> found;
  const auto limit = [&](const Size& rows, bool embedding) {
    if (rows.example.value_or(0) <= 0) return;
    if (!found) found = {*rows.example, embedding};
    found->rows = std::min(found->rows, *rows.example);
    found->embedding = found->embedding || embedding;
    if (!rows.symbol.empty()) found->symbols.insert(rows.symbol);
  };
  std::set<Slot> seen = {slot};
  for (std::vector<Slot> open = {slot}; !open.empty();) {
    const Slot at = open.back();
    open.pop_back();
    for (const size_t user : users_[at]) {
      const Node& node = program_.nodes[user];
      if (const Argument* classes = node.input("num_classes");
          classes != nullptr && classes->constant.isInt())
        limit({classes->constant.toInt()}, false);
      const auto [indices, table, along] = indexing_of(node).value_or(std::tuple(nullptr, nullptr, 0));
      if (indices != nullptr && indices->is_slot(at) && table != nullptr &&
          table->kind == Argument::Kind::slot && program_.tensors[table->slot]) {
        const std::vector<Size>& sizes = program_.tensors[table->slot]->sizes;
        const int64_t dimension = along < 0 ? along + std::ssize(sizes) : along;
        if (dimension >= 0 && dimension < std::ssize(sizes))
          limit(sizes[dimension], table == node.input("weight"));
      }
      for (const Slot result : passes_on(node, at) ? node.results() : std::vector<Slot>()) {
        if (seen.insert(result).second) open.push_back(result);
      }
    }
  }
  return found;
}

bool Flow::reach(Slot slot, std::set<Slot>& reached) const {
  bool new_parameter = false;
  for (std::vector<Slot> open = {slot}; !open.empty();) {
    const Slot at = open.back();
    open.pop_back();
    const std::optional<TensorMeta>& meta = program_.tensors[at];
    if (!meta || c10::isIntegralType(meta->type, /*includeBool=*/true) || !reached.insert(at).second)
      continue;
    new_parameter = new_parameter || parameters_.contains(at);
    const Node* maker = this->maker(at);
    if (maker != nullptr && !maker->region.no_gradients && !maker->is("detach"))
      std::ranges::copy(maker->reads(), std::back_inserter(open));
  }
  return new_parameter;
}

std::optional<std::string> Flow::waiting_operator() const {
  static const std::set<std::string> waiting = {
      "is_nonzero", "item", "ctc_loss", "_ctc_loss", "_pack_padded_sequence", "inverse", "multinomial"};
  static const std::set<std::string> unchecked_algebra = {"linalg_norm", "linalg_vector_norm", "linalg_cross",
                                                          "linalg_vecdot", "linalg_matmul"};
  for (const Node& node : program_.nodes) {
    if (!node.op) continue;
    const auto has = [&](const std::vector<Slot>& slots, const auto& holds) {
      return std::ranges::any_of(
          slots, [&](Slot slot) { return program_.tensors[slot] && holds(*program_.tensors[slot]); });
    };
    const auto is_sized_by_data = [](const TensorMeta& meta) {
      return std::ranges::any_of(meta.sizes, [](const Size& size) { return !size.example; });
    };
    const Argument* indices = node.input("indices");
    const bool by_mask = indices != nullptr && has(indices->slots(), [](const TensorMeta& meta) {
                           return meta.type == torch::kBool;
                         });
    // These check or read a number that is in a tensor.
    const bool fills = node.is("masked_fill") || node.is("index_fill");
    const Argument* number = node.input(fills ? "value" : "std");
    const bool reads_number =
        number != nullptr && has(number->slots(), [](const TensorMeta& /*meta*/) { return true; });
    if (by_mask || reads_number || waiting.contains(node.name) ||
        node.op->hasTag(at::Tag::data_dependent_output) || has(node.results(), is_sized_by_data) ||
        (node.name.find("linalg_") != std::string::npos && !unchecked_algebra.contains(node.name)))
      return node.name;
  }
  return std::nullopt;
}

}  // namespace bench::exported
