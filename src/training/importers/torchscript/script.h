// What the files about the user's own TorchScript classifier share.
#pragma once

#include <torch/csrc/jit/api/module.h>

#include "bench/base/scoped.h"
#include "bench/training/network.h"

namespace bench {

/// In evaluation mode, with `device` in place of any accelerator that its code names. Throws Error.
torch::jit::Module load_script(const std::string& path, torch::Device device = torch::kCPU);

/// Every node of the module's code.
std::vector<torch::jit::Node*> nodes_of(const torch::jit::Module& module);

/// Has each call of a submodule tell the ScriptRows of its thread, if there is one.
void mark_calls(const torch::jit::Module& module);

/// While it lasts, a marked script's modules announce themselves to the active watcher.
class ScriptRows : Uncopyable {
 public:
  using Rows = std::map<const c10::ivalue::Object*, const torch::nn::Module*>;
  /// `own` stands for the time outside them.
  ScriptRows(const Rows& rows, const torch::nn::Module* own, const torch::Tensor& input);

  void enter(const c10::IValue& module, const c10::IValue& input);
  void leave(const c10::IValue& module, const c10::IValue& output);
  void end(const torch::Tensor& output);

 private:
  void note_tensors(const c10::IValue& value);

  const Rows& rows_;
  const torch::nn::Module* own_;
  torch::Tensor latest_;
  int64_t depth_ = 0;
  Scoped<ScriptRows*> current_;
};

/// How a module is called as a classifier.
struct Signature {
  torch::ScalarType input_type = torch::kFloat;
  int64_t classes = 0;
  std::optional<int64_t> fixed_batch;
  bool several_outputs = false;
  int64_t tokens = 0;  // for integer inputs: it takes those from 0 to below this
};

/// Found by calling a copy on samples of this shape. `classes` is how many the data has, or 0. Throws Error.
Signature signature_of(const torch::jit::Module& module, const Spec& spec, const std::vector<int64_t>& shape,
                       int64_t classes);

/// Calls the module, and picks the logits from its outputs. Throws Error if there are none.
torch::Tensor logits_of(torch::jit::Module& module, const Signature& signature, const torch::Tensor& inputs);

/// Shows the script's tensors as its own, under their names in the script.
std::shared_ptr<Network> script_network(const std::string& path, const torch::jit::Module& module,
                                        const Signature& signature, const torch::Tensor& sample,
                                        const std::vector<Note>& notes);

}  // namespace bench
