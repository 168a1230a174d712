#pragma once

#include <set>

#include "program.h"

namespace bench::exported {

/// What follows from how a program's values flow.
class Flow {
 public:
  explicit Flow(const Program& program);

  /// The nodes that read it, once for each time.
  const std::vector<size_t>& users(Slot slot) const { return users_[slot]; }
  /// Null for an input or a weight.
  const Node* maker(Slot slot) const {
    return makers_.contains(slot) ? &program_.nodes[makers_.at(slot)] : nullptr;
  }
  /// It is an output, or a buffer's next value.
  bool is_result(Slot slot) const { return results_.contains(slot); }
  /// The first slot of those that may share its memory.
  Slot root(Slot slot) const { return roots_[slot]; }
  /// The roots that a node changes.
  std::vector<Slot> changed_by(const Node& node) const;
  bool is_changed(Slot slot) const { return changed_.contains(root(slot)); }
  /// Whether a later node changes what this one reads.
  bool loses_an_input(const Node& node) const;

  struct Indexed {
    int64_t rows;
    bool embedding;
    std::set<std::string> symbols;  // of those tables whose length may vary
  };
  /// The shortest table that these integers index, as they are or rearranged.
  std::optional<Indexed> indexed_by(Slot slot) const;
  /// Adds the slots that a gradient of this one reaches. True if a parameter's is new among them.
  bool reach(Slot slot, std::set<Slot>& reached) const;
  bool depends_on_inputs(Slot slot) const { return from_inputs_.contains(slot); }
  /// An operator for which the host must see values that are on the device.
  std::optional<std::string> waiting_operator() const;

 private:
  const Program& program_;
  std::vector<std::vector<size_t>> users_;
  std::map<Slot, size_t> makers_;
  std::vector<Slot> roots_;
  std::map<Slot, const Node*> changed_;  // last by that node
  std::set<Slot> results_, parameters_, from_inputs_;
};

}  // namespace bench::exported
