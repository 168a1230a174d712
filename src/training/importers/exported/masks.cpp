#include "masks.h"

#include "frame.h"
#include "ops/device/failure.h"

namespace bench::exported {
namespace {

enum class Hides { nothing, later_tokens, other };

/// A mask of reals is added to the scores, and hides one with the lowest number of its type or -inf.
Hides what_it_hides(const Tensor& mask) {
  constexpr double kLowestHalf = -65504;
  if (!mask.defined() || mask.dim() < 2) return Hides::other;
  const Tensor shown = mask.is_floating_point() ? mask == 0 : mask;
  if (shown.all().item<bool>()) return Hides::nothing;
  if (mask.size(-1) != mask.size(-2) || mask.size(-1) == 1 ||
      (mask.is_floating_point() && !(shown | (mask <= kLowestHalf)).all().item<bool>()))
    return Hides::other;
  const Tensor earlier = torch::ones({mask.size(-1), mask.size(-1)}, torch::kBool).tril();
  return shown.equal(earlier.expand_as(shown)) ? Hides::later_tokens : Hides::other;
}

/// Works out, for one batch size, the values that depend on no weight and on nothing that differs between
/// batches.
class FixedValues {
 public:
  FixedValues(const Archive& archive, const Signature& signature, const Flow& flow, int64_t batch,
              const FixedInput& fixed_input)
      : program_(archive.program), flow_(flow), batch_(batch) {
    frame_.values.resize(program_.tensors.size());
    for (size_t i = 0; i < program_.inputs.size(); ++i) {
      const Slot slot = program_.inputs[i].slot;
      if (const auto dimension = signature.inputs[i].batch_dim)
        batch_symbols_.insert(program_.tensors[slot]->sizes[*dimension].symbol);
      if (const Tensor value = fixed_input(i, batch); value.defined()) frame_.values[slot] = value;
    }
    batch_symbols_.erase("");
    for (size_t i = 0; i < program_.weights.size(); ++i) {
      if (program_.weights[i].kind == Weight::Kind::constant)
        frame_.values[program_.weights[i].slot] = archive.weights[i];
    }
  }

  /// `nodes` are in the program's order.
  void run(const std::set<size_t>& nodes) {
    for (const size_t number : nodes) {
      const Node& node = program_.nodes[number];
      try {
        node.name == "sym_size" ? read_size(node) : call(node);
      } catch (const std::exception& error) {
        if (is_from_allocator(error)) throw;  // of any other error, the run itself will tell
      }
    }
  }

  /// Undefined if it is not fixed.
  Tensor tensor(const Argument& argument) const {
    return is_known(argument.slot) ? frame_.tensor_of(argument) : Tensor();
  }

 private:
  bool is_known(Slot slot) const { return !frame_.values[slot].isNone() && !flow_.is_changed(slot); }

  void call(const Node& node) {
    const bool draws = node.op && node.op->hasTag(at::Tag::nondeterministic_seeded);
    const bool by_mode = std::ranges::count(node.inputs, Argument::Kind::training, &Argument::kind) > 0;
    if (!draws && !by_mode && !node.region.condition &&
        std::ranges::all_of(node.reads(), [&](Slot slot) { return is_known(slot); }))
      frame_.call(node);
  }

  void read_size(const Node& node) {
    const std::vector<Size>& sizes = program_.tensors.at(node.inputs.at(0).slot).value().sizes;
    const Size& size = sizes.at(c10::maybe_wrap_dim(node.inputs.at(1).constant.toInt(), std::ssize(sizes)));
    const bool follows_batch = std::ranges::any_of(batch_symbols_, [&](const std::string& symbol) {
      return size.symbol.find("'" + symbol + "'") != std::string::npos;
    });
    if (batch_symbols_.contains(size.symbol)) {
      frame_.values[node.results().at(0)] = batch_;
    } else if (size.example && !follows_batch) {
      frame_.values[node.results().at(0)] = *size.example;
    }
  }

  const Program& program_;
  const Flow& flow_;
  int64_t batch_;
  std::set<std::string> batch_symbols_;
  Frame frame_;
};

/// The nodes that these slots come from. A size is known without its tensor.
std::set<size_t> sources_of(const Program& program, std::set<Slot> wanted) {
  std::set<size_t> nodes;
  for (size_t number = program.nodes.size(); number-- > 0;) {
    const Node& node = program.nodes[number];
    if (std::ranges::none_of(node.results(), [&](Slot slot) { return wanted.contains(slot); })) continue;
    nodes.insert(number);
    if (node.name != "sym_size") std::ranges::copy(node.reads(), std::inserter(wanted, wanted.end()));
  }
  return nodes;
}

/// The operators with which transformers copies keys or values for each head that shares them, from the
/// last to the first. None if the argument is not such a copy.
std::vector<const Node*> copying_of(const Program& program, const Flow& flow, const Argument& copies) {
  std::vector<const Node*> chain;
  const Argument* at = &copies;
  const auto sizes = [&](const Argument& one) {
    const bool is_tensor = one.kind == Argument::Kind::slot && program.tensors[one.slot];
    return is_tensor ? program.tensors[one.slot]->sizes : std::vector<Size>();
  };
  const auto step_back = [&](std::string_view name, bool same_sizes = false) {
    const Node* maker = sizes(*at).empty() || flow.is_changed(at->slot) ? nullptr : flow.maker(at->slot);
    if (maker == nullptr || maker->name != name || (same_sizes && sizes(maker->inputs[0]) != sizes(*at)))
      return false;
    chain.push_back(maker);
    at = maker->inputs.data();
    return true;
  };
  const auto skip_whole_slices = [&] {
    while (step_back("slice", /*same_sizes=*/true)) {
    }
  };
  if (!step_back("reshape") || !step_back("expand")) return {};
  skip_whole_slices();
  if (!step_back("unsqueeze") || chain.back()->input("dim")->constant != c10::IValue(2)) return {};
  skip_whole_slices();

  // Only the count of heads may have changed, and only by the new dimension.
  std::vector<Size> original = sizes(*at);
  std::vector<Size> expanded = sizes(chain[0]->inputs[0]);
  if (original.size() != 4 || expanded.size() != 5 || sizes(copies).size() != 4) return {};
  expanded.erase(expanded.begin() + 2);
  if (expanded != original) return {};
  original[1] = sizes(copies)[1];
  return original == sizes(copies) ? chain : std::vector<const Node*>();
}

/// Has the heads share their keys and values, where they had copies. Adds the copies' nodes to `spare`.
void share_keys(const Program& program, const Flow& flow, Node& attention, std::set<size_t>& spare) {
  constexpr int64_t kWidestSharedHead = 256;  // transformers copies wider ones in any case
  const auto keys = copying_of(program, flow, *attention.input("key"));
  const auto values = copying_of(program, flow, *attention.input("value"));
  if (keys.empty() || values.empty() || attention.input("query")->kind != Argument::Kind::slot) return;
  const auto sizes = [&](const Argument& one) { return program.tensors[one.slot].value().sizes; };
  const Argument& key = keys.back()->inputs[0];
  const Argument& value = values.back()->inputs[0];
  const std::vector<Size> queries = sizes(*attention.input("query"));
  if (sizes(key) != sizes(value) || sizes(key)[3].example > kWidestSharedHead || queries.size() != 4 ||
      queries[1] != sizes(*attention.input("key"))[1])
    return;
  std::vector<const Node*> copying = keys;
  copying.insert(copying.end(), values.begin(), values.end());
  if (std::ranges::any_of(copying, [&](const Node* node) { return node->region != attention.region; }))
    return;
  *attention.input("key") = key;
  *attention.input("value") = value;
  *attention.input("enable_gqa") = {.constant = true};
  for (const Node* node : copying) spare.insert(node - program.nodes.data());
}

void remove_unread(Program& program, const Flow& flow, const std::set<size_t>& candidates) {
  std::set<Slot> read;
  std::vector<Node> kept;
  for (size_t number = program.nodes.size(); number-- > 0;) {
    Node& node = program.nodes[number];
    const auto is_wanted = [&](Slot slot) { return read.contains(slot) || flow.is_result(slot); };
    if (candidates.contains(number) && std::ranges::none_of(node.results(), is_wanted)) continue;
    std::ranges::copy(node.reads(), std::inserter(read, read.end()));
    if (node.region.condition) read.insert(*node.region.condition);
    kept.push_back(std::move(node));
  }
  program.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

}  // namespace

int64_t remove_needless_masks(Archive& archive, const Signature& signature, int64_t batch,
                              const FixedInput& fixed_input) {
  Program& program = archive.program;
  std::vector<Node*> masked;
  std::map<Slot, std::set<Hides>> masks;
  std::set<Slot> slots;
  for (Node& node : program.nodes) {
    if (node.name != "scaled_dot_product_attention" || node.input("attn_mask")->kind != Argument::Kind::slot)
      continue;
    masked.push_back(&node);
    slots.insert(node.input("attn_mask")->slot);
  }
  if (masked.empty()) return 0;

  // Another library's module would run with a mask that does anything, or that it was given.
  const FixedInput none = [](size_t /*number*/, int64_t /*batch*/) { return Tensor(); };
  const Flow flow(program);
  const std::set<size_t> sources = sources_of(program, slots);
  for (const int64_t size : std::set{signature.batches.least, batch}) {
    FixedValues values(archive, signature, flow, size, program.from_transformers ? fixed_input : none);
    values.run(sources);
    for (const Slot slot : slots)
      masks[slot].insert(what_it_hides(values.tensor({.kind = Argument::Kind::slot, .slot = slot})));
  }

  int64_t removed = 0;
  std::set<Slot> needless;
  std::set<size_t> spare;
  for (Node* node : masked) {
    const Slot slot = node->input("attn_mask")->slot;
    // A window of one token hides nothing, so attention across the batch may differ between the sizes.
    const Hides hidden = masks[slot].size() == 1 ? *masks[slot].begin() : Hides::other;
    if (hidden == Hides::other || (hidden == Hides::later_tokens && !program.from_transformers)) continue;
    *node->input("attn_mask") = {};
    if (hidden == Hides::later_tokens) *node->input("is_causal") = {.constant = true};
    if (program.from_transformers) share_keys(program, flow, *node, spare);
    needless.insert(slot);
    ++removed;
  }
  spare.merge(sources_of(program, needless));
  remove_unread(program, flow, spare);
  return removed;
}

}  // namespace bench::exported
