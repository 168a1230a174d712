// Finds the runs of a graph's operators that amount to one of bench's ops.
#pragma once

#include "bench/ops/op.h"
#include "flow.h"
#include "frame.h"

namespace bench::exported {

struct FusedCall {
  Frame& frame;
  const ops::Selection& compute;
  std::function<void()> begin;  // once it is sure to run
};

struct Fusion {
  std::vector<size_t> nodes;  // in order
  /// Does their work, or gives false if no implementation takes these inputs.
  std::function<bool(const FusedCall&)> attempt;
};

/// Whether, under autocast, each result is to be given the type that it was exported with. The CPU's ops
/// multiply in bf16 and give float32, which must not meet an operator's bf16.
bool keeps_exported_types(const ops::Selection& compute);

/// They may overlap. Of those that start at one node, the longest comes first.
std::vector<Fusion> find_fusions(const Program& program, const Flow& flow);

/// The nodes, in an order that does the same and has as many fusions side by side as it can.
std::vector<size_t> fused_order(const Program& program, const Flow& flow, const std::vector<Fusion>& fusions);

}  // namespace bench::exported
