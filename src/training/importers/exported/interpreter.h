#pragma once

#include "bench/training/watch.h"
#include "fusions.h"

namespace bench::exported {

/// Runs a program's nodes in turn, frees each value after its last use, and tells a watcher of the modules.
class Interpreter : Uncopyable {
 public:
  using ModuleAt = std::function<const torch::nn::Module*(const std::string& path)>;
  /// Keeps references to the first two.
  Interpreter(const Program& program, const Flow& flow, const ModuleAt& module_at);

  /// `fill` gives the frame its weights and inputs, and afterwards the frame has the results. `rows` is the
  /// batch that it is for.
  void run(Frame& frame, const ops::Selection& compute, const Tensor& rows,
           const std::function<void()>& fill) const;

  /// Not if the graph reads strides, which any other layout or kernel would change.
  bool takes_any_strides() const { return takes_any_strides_; }

  /// From the outermost. Several modules at one level run as one.
  using Row = std::vector<std::vector<const torch::nn::Module*>>;

 private:
  struct Instruction {
    const Node* node;
    Row row;
    std::optional<NonsmoothOp> nonsmooth;
    bool counts_batches = false;
    std::vector<Slot> frees;
    std::vector<std::pair<const Fusion*, Row>> fusions;  // that start here
  };
  using Schedule = std::vector<Instruction>;

  Schedule schedule(const std::vector<size_t>& order, const Flow& flow, const ModuleAt& module_at) const;
  void offer_fusions(Schedule& instructions, const std::vector<size_t>& order) const;

  const Program& program_;
  Row own_row_;
  bool takes_any_strides_;
  std::vector<Fusion> fusions_;
  Schedule plain_, fused_;
};

}  // namespace bench::exported
