#include "fusions.h"

namespace bench::exported {
namespace {

/// Whether the fusion's nodes can wait until its last one.
bool can_wait(const Program& program, const Flow& flow, const Fusion& fusion) {
  constexpr size_t kFurthest = 200;  // which keeps this linear in the graph
  if (fusion.nodes.back() - fusion.nodes.front() > kFurthest) return false;
  std::set<Slot> touched;
  std::set<Slot> changed;
  std::set<Slot> made;
  for (size_t at = fusion.nodes.front(); at < fusion.nodes.back(); ++at) {
    const Node& node = program.nodes[at];
    if (std::ranges::binary_search(fusion.nodes, at)) {
      for (const Slot slot : node.reads()) touched.insert(flow.root(slot));
      for (const Slot slot : flow.changed_by(node)) changed.insert(slot);
      for (const Slot slot : node.results()) made.insert(slot);
    } else if (std::ranges::any_of(
                   node.reads(),
                   [&](Slot slot) { return made.contains(slot) || changed.contains(flow.root(slot)); }) ||
               std::ranges::any_of(flow.changed_by(node),
                                   [&](Slot slot) { return touched.contains(slot); })) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::vector<size_t> fused_order(const Program& program, const Flow& flow,
                                const std::vector<Fusion>& fusions) {
  std::vector<const Fusion*> owners(program.nodes.size());
  for (const Fusion& fusion : fusions) {
    if (std::ranges::any_of(fusion.nodes, [&](size_t node) { return owners[node] != nullptr; }) ||
        !can_wait(program, flow, fusion))
      continue;
    for (const size_t node : fusion.nodes) owners[node] = &fusion;
  }
  std::vector<size_t> order;
  for (size_t node = 0; node < owners.size(); ++node) {
    if (owners[node] == nullptr) {
      order.push_back(node);
    } else if (owners[node]->nodes.back() == node) {
      std::ranges::copy(owners[node]->nodes, std::back_inserter(order));
    }
  }
  return order;
}

}  // namespace bench::exported
