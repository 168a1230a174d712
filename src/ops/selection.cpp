#include <fmt/format.h>

#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "ops/device/kernel_runner.h"
#include "trial.h"

namespace bench::ops {

constexpr const char* kFaultyElsewhere = "it failed its trial at another shape";

/// Such as bf16[128x64x28x28] with a ' if it gets a gradient, and its strides if it is not dense in that
/// order.
std::string label_of(const Tensor& tensor) {
  if (!tensor.defined()) return "none";
  static const std::map<torch::ScalarType, const char*> kTypes = {
      {torch::kFloat, "fp32"}, {torch::kBFloat16, "bf16"}, {torch::kHalf, "fp16"}, {torch::kByte, "byte"}};
  const auto listed = [](torch::IntArrayRef numbers) {
    return join(mapped(numbers, [](int64_t number) { return std::to_string(number); }), "x");
  };
  const torch::ScalarType type = tensor.scalar_type();
  return fmt::format("{}[{}{}]{}", kTypes.contains(type) ? kTypes.at(type) : lower(c10::toString(type)),
                     listed(tensor.sizes()), tensor.is_contiguous() ? "" : " by " + listed(tensor.strides()),
                     tensor.requires_grad() && torch::GradMode::is_enabled() ? "'" : "");
}

std::string label_of(const Tensors& tensors) {
  constexpr size_t kMostListed = 6;
  std::vector<std::string> labels;
  for (const Tensor& tensor : tensors) add_once(labels, label_of(tensor));
  if (labels.size() > kMostListed) {
    labels.resize(kMostListed);
    labels.emplace_back("...");
  }
  return fmt::format("{}:({})", tensors.size(), join(labels, " "));
}

Selection::Selection(const Target& target, const std::vector<Implementation>& from) : target_(target) {
  for (const Implementation& one : from) {
    if (one.runs_on(target)) offered_.push_back(&one);
  }
}

bool Selection::admits(const Implementation& one, const std::vector<std::string>& labels,
                       const BoundOp& bound) const {
  std::string inputs;
  for (const std::string& label : labels) inputs += inputs.empty() || label.empty() ? label : ", " + label;
  for (size_t i = 0; i < state_->trials.size(); ++i) {
    if (state_->tried[i].implementation == &one && state_->trials[i].inputs == inputs)
      return state_->trials[i].used;
  }
  if (!state_->open) return false;

  const bool with_gradients = inputs.find('\'') != std::string::npos;
  KernelTrial found{one.names.at(0), inputs};
  if (!bound) {
    found.reason = "it does not take these shapes, types or layouts";
  } else if (state_->faulty.contains(&one)) {
    found.reason = kFaultyElsewhere;
  } else if (with_gradients && state_->no_gradients) {
    found.reason = state_->no_gradients;
  } else {
    hold_trial(one, target_, bound, found);
    // Or what lasts would be cut from the trial's large blocks, and keep them in the run's peak.
    kernel_runner(target_.device.type())->release_memory();
  }
  if (found.faulty) {
    state_->faulty.insert(&one);
    leave_out([&](const Implementation* other, bool /*with_gradients*/) { return other == &one; },
              kFaultyElsewhere);
  }
  state_->tried.push_back({&one, with_gradients});
  return state_->trials.emplace_back(found).used;
}

void Selection::withdraw(const void* op, const std::string& reason) const {
  if (op == nullptr) state_->no_gradients = reason;
  std::erase_if(state_->used, [&](const Implementation* one) {
    return !one->on_trial && (op != nullptr ? one->op == op : one->once_differentiable);
  });
  leave_out([&](const Implementation* one,
                bool with_gradients) { return op != nullptr ? one->op == op : with_gradients; },
            reason);
}

void Selection::leave_out(const std::function<bool(const Implementation*, bool)>& picks,
                          const std::string& reason) const {
  std::set<const Implementation*> still_used;
  for (size_t i = 0; i < state_->trials.size(); ++i) {
    const auto [one, with_gradients] = state_->tried[i];
    KernelTrial& trial = state_->trials[i];
    if (picks(one, with_gradients) && std::exchange(trial.used, false)) trial.reason = reason;
    if (trial.used) still_used.insert(one);
  }
  std::erase_if(state_->used,
                [&](const Implementation* one) { return one->on_trial && !still_used.contains(one); });
}

}  // namespace bench::ops
