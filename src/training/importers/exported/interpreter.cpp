#include "interpreter.h"

#include <numeric>

#include <span>

#include "bench/base/ranges.h"
#include "ops/device/failure.h"
#include "ops/torch_settings.h"
#include "training/importers/module_tree.h"

namespace bench::exported {
namespace {

using Row = Interpreter::Row;

/// Tells the active watcher, if there is one, as the nodes go from module to module.
class Trail {
 public:
  explicit Trail(const Tensor& first) : latest_(watcher_ != nullptr ? first : Tensor()) {}

  void move_to(const Row& row) {
    if (watcher_ == nullptr) return;
    const size_t shared = std::ranges::mismatch(open_, row).in1 - open_.begin();
    for (; open_.size() > shared; open_.pop_back()) watcher_->leave(open_.back(), latest_);
    while (open_.size() < row.size()) watcher_->enter(open_.emplace_back(row[open_.size()]), latest_);
  }

  void before(const std::optional<NonsmoothOp>& nonsmooth, const Node& node, const Frame& frame) const {
    if (watcher_ != nullptr && nonsmooth)
      watcher_->enter_nonsmooth(*nonsmooth, frame.tensor_of(node.inputs[0]));
  }

  /// Of a fusion's nodes, only some have results.
  void after(const std::optional<NonsmoothOp>& nonsmooth, const Node& node, const Frame& frame) {
    if (watcher_ == nullptr) return;
    std::vector<Tensor> made;
    for (const Slot slot : node.results()) {
      if (frame.values[slot].isTensor() && frame.values[slot].toTensor().defined())
        made.push_back(frame.values[slot].toTensor());
    }
    if (made.empty()) return;
    watcher_->made(made);
    latest_ = made[0];
    if (nonsmooth) watcher_->leave_nonsmooth(*nonsmooth, latest_);
  }

 private:
  Watcher* watcher_ = active_watcher;
  Row open_;
  Tensor latest_;
};

/// As the region's own settings, until the end of the scope.
class InRegion {
 public:
  InRegion(const Region& region, torch::Device device) {
    if (region.no_gradients) gradients_.emplace();
    if (region.autocast) autocast_.emplace(device.type(), *region.autocast);
  }

 private:
  std::optional<torch::NoGradGuard> gradients_;
  std::optional<Autocast> autocast_;
};

void restore_types(const Program& program, const Node& node, Frame& frame) {
  for (const Slot slot : node.results()) {
    c10::IValue& value = frame.values[slot];
    if (!value.isTensor() || !value.toTensor().defined() || !value.toTensor().is_floating_point() ||
        !program.tensors[slot])
      continue;
    const torch::ScalarType type = frame.type_for(program.tensors[slot]->type);
    if (value.toTensor().scalar_type() != type) value = value.toTensor().to(type);
  }
}

/// The first node's, with the others' modules if all are layers side by side.
Row fused_row(const std::vector<const Row*>& rows, const Row& own_row) {
  const auto is_layer = [&](const Row& row) { return row != own_row && row.back()[0]->children().empty(); };
  Row row = *rows[0];
  for (const Row* other : rows) {
    if (is_layer(*rows[0]) && is_layer(*other) &&
        std::equal(row.begin(), row.end() - 1, other->begin(), other->end() - 1))
      add_once(row.back(), other->back()[0]);
  }
  return row;
}

}  // namespace

Interpreter::Interpreter(const Program& program, const Flow& flow, const ModuleAt& module_at)
    : program_(program),
      own_row_({{module_at(kOwnRow)}}),
      takes_any_strides_(std::ranges::none_of(program.nodes, [](const Node& node) {
        return node.name.find("strid") != std::string::npos || node.name.starts_with("view_as_complex") ||
               node.name == "view";
      })) {
  std::vector<size_t> order(program.nodes.size());
  std::iota(order.begin(), order.end(), 0);
  plain_ = schedule(order, flow, module_at);
  if (takes_any_strides_) fusions_ = find_fusions(program, flow);
  order = fused_order(program, flow, fusions_);
  fused_ = schedule(order, flow, module_at);
  offer_fusions(fused_, order);
}

Interpreter::Schedule Interpreter::schedule(const std::vector<size_t>& order, const Flow& flow,
                                            const ModuleAt& module_at) const {
  std::set<Slot> counters;
  for (const Weight& weight : program_.weights) {
    if (weight.name.ends_with("num_batches_tracked")) counters.insert(weight.slot);
  }
  Schedule instructions;
  std::map<Slot, size_t> last_uses;
  for (const size_t number : order) {
    const Node& node = program_.nodes[number];
    for (const auto& slots : {node.reads(), node.results()}) {
      for (const Slot slot : slots) last_uses[slot] = instructions.size();
    }
    Instruction& instruction = instructions.emplace_back(Instruction{&node});
    for (const std::string& path : node.modules) instruction.row.push_back({module_at(path)});
    if (node.modules.empty()) instruction.row = own_row_;
    const bool pools = node.name.starts_with("max_pool");
    if (pools || node.is("relu") || node.is("relu6") || node.is("leaky_relu") || node.is("hardtanh"))
      instruction.nonsmooth = {std::to_string(number), pools};
    instruction.counts_batches = node.name == "add_" && counters.contains(node.inputs[0].slot) &&
                                 node.results().size() == 1 && flow.users(node.results()[0]).empty();
  }
  for (const auto& [slot, at] : last_uses) {
    if (!flow.is_result(slot)) instructions[at].frees.push_back(slot);
  }
  return instructions;
}

void Interpreter::offer_fusions(Schedule& instructions, const std::vector<size_t>& order) const {
  std::vector<size_t> places(order.size());
  for (size_t at = 0; at < order.size(); ++at) places[order[at]] = at;
  for (const Fusion& fusion : fusions_) {
    const size_t first = places[fusion.nodes[0]];
    if (first + fusion.nodes.size() > order.size() ||
        !std::ranges::equal(fusion.nodes, std::span(order).subspan(first, fusion.nodes.size())))
      continue;
    std::vector<const Row*> rows =
        mapped(fusion.nodes, [&](size_t node) -> const Row* { return &instructions[places[node]].row; });
    if (instructions[first].node->name == "add") std::ranges::reverse(rows);  // the row is the norm's
    instructions[first].fusions.emplace_back(&fusion, fused_row(rows, own_row_));
  }
}

void Interpreter::run(Frame& frame, const ops::Selection& compute, const Tensor& rows,
                      const std::function<void()>& fill) const {
  Trail trail(rows);
  trail.move_to(own_row_);
  fill();
  const Schedule& instructions = compute.offers_any() ? fused_ : plain_;
  const bool keeps_types = keeps_exported_types(compute);
  for (size_t at = 0; at < instructions.size();) {
    const Instruction& first = instructions[at];
    const Node& node = *first.node;
    const std::optional<Slot> condition = node.region.condition;
    const bool wanted =
        !condition || (frame.values[*condition].isBool() && frame.values[*condition].toBool());
    size_t done = 1;
    try {
      const InRegion region(node.region, frame.device);
      const auto fused = std::ranges::find_if(first.fusions, [&](const auto& offer) {
        const auto begin = [&] {
          trail.move_to(offer.second);
          trail.before(first.nonsmooth, node, frame);
        };
        return wanted && offer.first->attempt({frame, compute, begin});
      });
      if (fused != first.fusions.end()) {
        done = fused->first->nodes.size();
      } else if (wanted && (frame.training || !first.counts_batches)) {
        trail.move_to(first.row);
        trail.before(first.nonsmooth, node, frame);
        frame.call(node);
      }
    } catch (const c10::Error& error) {
      if (is_out_of_memory(error)) throw;
      throw std::runtime_error(fmt::format("{}{} failed: {}", node.name,
                                           node.modules.empty() ? "" : " in " + node.modules.back(),
                                           failure_text(error)));
    }
    for (const Instruction& one : std::span(instructions).subspan(std::exchange(at, at + done), done)) {
      if (keeps_types) restore_types(program_, *one.node, frame);
      trail.after(one.nonsmooth, *one.node, frame);
      for (const Slot slot : one.frees) frame.values[slot] = {};
    }
  }
  trail.move_to({});
}

}  // namespace bench::exported
