#include "step_watcher.h"

#include <ATen/SequenceNumber.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/function_hook.h>

#include <algorithm>

namespace bench {
namespace {

using torch::autograd::variable_list;

/// Runs before an autograd node, or after it.
struct NodeHook : torch::autograd::FunctionPreHook, torch::autograd::FunctionPostHook {
  explicit NodeHook(Step step) : action(std::move(step)) {}
  variable_list operator()(const variable_list& gradients) override {
    action();
    return gradients;
  }
  variable_list operator()(const variable_list& outputs, const variable_list& /*inputs*/) override {
    return (*this)(outputs);
  }
  Step action;
};

}  // namespace

StepWatcher::StepWatcher(const Network& network, Device& device, Wanted wanted)
    : device_(device), wanted_(std::move(wanted)) {
  for (const auto& item : network.named_modules("", /*include_self=*/false)) names_[item->get()] = item.key();
}

void StepWatcher::before_step(int64_t size) {
  if (!wanted_(number_++, size)) return;
  begin_step();
  first_unclaimed_ = at::sequence_number::peek();
  watching_.emplace(active_watcher, this);
  phase("data");
}

void StepWatcher::after_step() {
  if (!watching_) return;
  watching_.reset();
  end_phase();
  end_step();
}

void StepWatcher::end_phase() {
  if (!std::exchange(phase_, std::nullopt)) return;
  close(false);
  device_.end_range();
}

void StepWatcher::phase(const char* name) {
  end_phase();
  const auto [entry, added] = phase_rows_.try_emplace(name, rows_.size());
  if (added) rows_.push_back({name});
  phase_ = entry->second;
  device_.begin_range(name);
  open(*phase_, false);
}

void StepWatcher::enter(Modules modules, const torch::Tensor& input) {
  const size_t parent = open_layers_.empty() ? *phase_ : open_layers_.back();
  claim_nodes(input, parent);
  const auto [entry, added] = module_rows_.try_emplace(modules.front(), rows_.size());
  if (added) {
    std::string name = names_.at(modules.front());
    const bool many = modules.size() > 3;
    for (const auto* fused : modules.slice(many ? modules.size() - 1 : 1))
      name += (many ? ".." : "+") + names_.at(fused).substr(names_.at(fused).rfind('.') + 1);
    rows_.push_back({name, modules.vec(), parent});
  }
  open_layers_.push_back(entry->second);
  open(entry->second, false);
}

void StepWatcher::leave(Modules /*modules*/, const torch::Tensor& output) {
  claim_nodes(output, open_layers_.back());
  open_layers_.pop_back();
  close(false);
}

void StepWatcher::made(torch::TensorList tensors) { claim_nodes(tensors, open_layers_.back()); }

void StepWatcher::claim_nodes(torch::TensorList tensors, size_t row) {
  const uint64_t end = at::sequence_number::peek();
  std::vector<torch::autograd::Node*> nodes;
  const auto consider = [&](torch::autograd::Node* node) {
    // A parameter's AccumulateGrad has the highest number of all, and runs straight after the node that feeds
    // it.
    const bool is_new =
        node != nullptr && node->sequence_nr() >= first_unclaimed_ && node->sequence_nr() < end;
    if (is_new && std::ranges::count(nodes, node) == 0) nodes.push_back(node);
  };
  for (const torch::Tensor& tensor : tensors) consider(tensor.grad_fn().get());
  for (size_t i = 0; i < nodes.size(); ++i) {
    // A layer that differentiates runs other layers' nodes, and that time is its own.
    nodes[i]->add_pre_hook(std::make_unique<NodeHook>([this, row] {
      if (open_layers_.empty()) open(row, true);
    }));
    nodes[i]->add_post_hook(std::make_unique<NodeHook>([this] {
      if (open_layers_.empty()) close(true);
    }));
    for (const auto& edge : nodes[i]->next_edges()) consider(edge.function.get());
  }
  first_unclaimed_ = end;
}

}  // namespace bench
