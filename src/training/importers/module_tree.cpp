#include "module_tree.h"

#include "bench/base/text.h"

namespace bench {
namespace {

/// What comes before the last dot, and what after.
std::pair<std::string, std::string> parent_and_name(const std::string& path) {
  const size_t dot = path.rfind('.');
  return {dot == std::string::npos ? "" : path.substr(0, dot), path.substr(dot + 1)};
}

}  // namespace

WeightNames ModuleTree::weight_names() {
  return {
      .aliases = [](const Network& network) { return dynamic_cast<const ModuleTree&>(network).tied_names_; },
      .is_constant =
          [](const Network& network, const std::string& name) {
            return dynamic_cast<const ModuleTree&>(network).constants_.contains(name);
          }};
}

torch::nn::Module& ModuleTree::module_at(const std::string& path) {
  if (path.empty()) return *this;
  if (!modules_.contains(path)) {
    const auto [parent, name] = parent_and_name(path);
    const auto module =
        std::make_shared<torch::nn::Module>(types_.contains(path) ? types_.at(path) : "Module");
    modules_[path] = module_at(parent).register_module(name, module).get();
  }
  return *modules_.at(path);
}

void ModuleTree::hold(const std::string& name, const torch::Tensor& tensor, bool is_parameter) {
  const auto [first, added] = first_names_.emplace(tensor.unsafeGetTensorImpl(), name);
  const auto [holder, own_name] = parent_and_name(name);
  if (!added) {
    tied_names_[name] = first->second;
  } else if (is_parameter) {
    module_at(holder).register_parameter(own_name, tensor, tensor.requires_grad());
  } else {
    module_at(holder).register_buffer(own_name, tensor);
  }
}

void widen_for_training(const std::vector<torch::Tensor>& tensors, std::vector<Note>& notes) {
  std::set<std::string> types;
  for (const torch::Tensor& tensor : tensors) {
    if (!tensor.is_floating_point() || tensor.scalar_type() == at::kFloat) continue;
    types.insert(c10::toString(tensor.scalar_type()));
    tensor.set_data(tensor.detach().to(at::kFloat));
  }
  if (types.empty()) return;
  add_note(notes, "cast_to_float32",
           "the model's {} weights were cast to float32 for training; --precision chooses the arithmetic",
           lower(join({types.begin(), types.end()}, " and ")));
}

Precision precision_of(torch::ScalarType type) {
  return type == at::kHalf       ? Precision::fp16
         : type == at::kBFloat16 ? Precision::bf16
         : type == at::kDouble   ? Precision::fp64
                                 : Precision::fp32;
}

}  // namespace bench
