#include "tape.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace bench::kernels {
namespace {

using Action = Tape::Action;
constexpr int32_t kNone = Tape::kNone;

/// A value, in a graph where none is overwritten.
struct Node {
  Op op;
  int32_t a = kNone, b = kNone;
  int32_t uses = 0;
  int32_t product = kNone;  // an operand that becomes the multiply of a multiply-add
  int32_t carried = kNone;  // the operand that the accumulator holds
  bool inlined = false;     // into its one user
};

bool accumulates(Op op) {
  return op == Op::add || op == Op::sub || op == Op::mul || op == Op::div || op == Op::neg || op == Op::sq;
}

/// Writes the tape with nodes in place of slots, and then gives them slots.
class Recorder {
 public:
  explicit Recorder(const Algorithm& algorithm) {
    read(algorithm);
    // From the last, so that a product is claimed for a multiply-add before it has inlined anything itself.
    for (size_t i = nodes_.size(); i-- > 0;) choose_operands(static_cast<int32_t>(i));
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if (nodes_[i].a != kNone && !nodes_[i].inlined) write(static_cast<int32_t>(i));
    }
    assign_slots();
  }

  Tape tape;

 private:
  int32_t add(const Node& node) {
    for (const int32_t operand : {node.a, node.b}) {
      if (operand != kNone) ++nodes_[operand].uses;
    }
    nodes_.push_back(node);
    return static_cast<int32_t>(nodes_.size()) - 1;
  }

  void read(const Algorithm& algorithm) {
    for (const int64_t count : algorithm.inputs) {
      std::ranges::generate(tape.inputs.emplace_back(count), [&] { return add({Op::input}); });
    }
    for (const int64_t count : algorithm.outputs) tape.outputs.emplace_back(count);
    std::vector<int32_t> held(algorithm.slots);
    for (const Instruction& next : algorithm.instructions) {
      if (next.op == Op::input) {
        held[next.result] = tape.inputs[next.a][next.b];
      } else if (next.op == Op::output) {
        nodes_[tape.outputs[next.result][next.b] = held[next.a]].uses += 2;  // so it is always stored
      } else if (next.op == Op::constant) {
        tape.constants.emplace_back(held[next.result] = add({Op::constant}), next.constant);
      } else if (next.op == Op::twice) {
        held[next.result] = add({Op::add, held[next.a], held[next.a]});
      } else {
        held[next.result] = add({next.op, held[next.a], operand_count(next.op) == 2 ? held[next.b] : kNone});
      }
    }
  }

  void choose_operands(int32_t index) {
    Node& node = nodes_[index];
    if (!accumulates(node.op) || (node.inlined && node.carried == index)) return;
    const auto is_private = [&](int32_t operand) {
      return operand != kNone && operand != node.product && nodes_[operand].uses == 1 &&
             accumulates(nodes_[operand].op);
    };
    for (const int32_t operand : {node.b, node.a}) {
      if ((node.op == Op::add || node.op == Op::sub) && node.product == kNone && is_private(operand) &&
          nodes_[operand].op == Op::mul) {
        node.product = operand;
        nodes_[operand].inlined = true;
        nodes_[operand].carried = operand;  // its own operands come from slots
      }
    }
    node.carried = node.product == node.a || (!is_private(node.a) && is_private(node.b)) ? node.b : node.a;
    if (is_private(node.carried)) nodes_[node.carried].inlined = true;
  }

  void write(int32_t index) {
    const Node& root = nodes_[index];
    if (!accumulates(root.op)) {
      tape.steps.push_back({Action::apply, root.op, kNone, root.a, root.b == kNone ? root.a : root.b, index});
      return;
    }
    std::vector<int32_t> chain = {index};
    while (nodes_[nodes_[chain.back()].carried].inlined) chain.push_back(nodes_[chain.back()].carried);
    const size_t first = tape.steps.size();
    for (auto link = chain.rbegin(); link != chain.rend(); ++link)
      write_link(nodes_[*link], tape.steps.size() > first);
    tape.steps[first].load = nodes_[chain.back()].carried;
    tape.steps.back().store = index;
  }

  void write_link(const Node& node, bool continues) {
    const bool left = node.carried == node.a;
    if (node.product != kNone) {
      const Action action = node.op == Op::add ? Action::add_products
                            : left             ? Action::subtract_products
                                               : Action::subtract_from_product;
      if (!continues || tape.steps.back().action != action || action == Action::subtract_from_product)
        tape.steps.push_back({action, node.op, kNone, static_cast<int32_t>(tape.factors.size()), 0});
      ++tape.steps.back().b;
      tape.factors.insert(tape.factors.end(), {nodes_[node.product].a, nodes_[node.product].b});
      return;
    }
    Action action = node.op == Op::neg ? Action::negate : Action::square;
    if (node.op == Op::add) action = Action::add;
    if (node.op == Op::mul) action = Action::multiply;
    if (node.op == Op::sub) action = left ? Action::subtract : Action::subtract_from;
    if (node.op == Op::div) action = left ? Action::divide : Action::divide_into;
    tape.steps.push_back({action, node.op, kNone, left ? node.b : node.a});
  }

  template <class Visit>
  void for_each_read(Tape::Step& step, const Visit& visit) {
    if (step.load != kNone) visit(step.load);
    if (step.action >= Action::add_products && step.action != Action::apply) {
      for (int32_t& factor : std::span(tape.factors).subspan(step.a, 2 * step.b)) visit(factor);
      return;
    }
    if (step.a != kNone) visit(step.a);
    if (step.b != kNone) visit(step.b);
  }

  /// The slot that was freed last is taken first, since it is still in cache.
  void assign_slots() {
    std::vector<int32_t> reads(nodes_.size());
    std::vector<int32_t> slot_of(nodes_.size());
    std::vector<int32_t> free;
    for (Tape::Step& step : tape.steps) for_each_read(step, [&](int32_t node) { ++reads[node]; });
    for (const auto& output : tape.outputs) {
      for (const int32_t node : output) ++reads[node];
    }
    for (auto& [node, value] : tape.constants) {
      ++reads[node];
      node = slot_of[node] = tape.slots++;
    }
    for (auto& input : tape.inputs) {
      for (int32_t& node : input) node = slot_of[node] = tape.slots++;
    }
    for (Tape::Step& step : tape.steps) {
      for_each_read(step, [&](int32_t& node) {
        if (--reads[node] == 0) free.push_back(slot_of[node]);
        node = slot_of[node];
      });
      if (step.store == kNone) continue;
      if (free.empty()) free.push_back(tape.slots++);
      step.store = slot_of[step.store] = free.back();
      free.pop_back();
    }
    for (auto& output : tape.outputs) {
      for (int32_t& node : output) node = slot_of[node];
    }
  }

  std::vector<Node> nodes_;
};

}  // namespace

Tape record_tape(const Algorithm& algorithm) { return Recorder(algorithm).tape; }

int operand_count(Op op) {
#define BENCH_COUNT(name, operands, expression, code) operands,
  constexpr std::array kCounts = {BENCH_OPERATIONS(BENCH_COUNT) 0, 0, 0};
#undef BENCH_COUNT
  return kCounts.at(static_cast<size_t>(op));
}

double erfinv(double value) {
  const double size = std::abs(value);
  if (!(size < 1)) return size == 1 ? value * INFINITY : NAN;
  // Winitzki's approximation, then Halley's method, which triples the digits that are right each time.
  const double logarithm = std::log1p(-size * size);
  const double middle = 2 / (std::numbers::pi * 0.147) + logarithm / 2;
  double root = std::sqrt(std::max(0.0, std::sqrt(middle * middle - logarithm / 0.147) - middle));
  for (int i = 0; i < 2; ++i) {
    const double miss = size < 0.5 ? std::erf(root) - size : 1 - size - std::erfc(root);
    root -= miss / (2 * std::numbers::inv_sqrtpi * std::exp(-root * root) + root * miss);
  }
  return std::copysign(root, value);
}

}  // namespace bench::kernels
