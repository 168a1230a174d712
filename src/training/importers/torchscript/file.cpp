// Loading a TorchScript file.
#include <fmt/format.h>
#include <torch/csrc/jit/ir/ir.h>
#include <torch/csrc/jit/serialization/import.h>

#include <regex>
#include <sstream>

#include "base/files/limits.h"
#include "bench/base/error.h"
#include "bench/base/files.h"
#include "data/readers/model_file.h"
#include "ops/device/failure.h"
#include "script.h"

namespace bench {
namespace {

using torch::jit::Node;

void add_nodes(torch::jit::Block& block, std::vector<Node*>& nodes) {
  for (Node* node : block.nodes()) {
    nodes.push_back(node);
    for (torch::jit::Block* inner : node->blocks()) add_nodes(*inner, nodes);
  }
}

bool names_an_accelerator(const c10::IValue& value) {
  if (value.isDevice()) return !value.toDevice().is_cpu();
  return value.isString() &&
         (value.toStringRef().starts_with("cuda") || value.toStringRef().starts_with("mps"));
}

/// Tracing bakes in the device that it ran on, and scripts say .cuda() or keep a device as an attribute.
void retarget(const torch::jit::Module& module, torch::Device device) {
  for (Node* node : nodes_of(module)) {
    if (node->outputs().size() != 1) continue;
    torch::jit::Graph& graph = *node->owningGraph();
    const torch::jit::WithInsertPoint before(node);
    if (node->kind() == c10::Symbol::aten("cuda")) {
      node->output()->replaceAllUsesWith(
          graph.insert(c10::aten::to, {node->input(), graph.insertConstant(device)}));
      node->destroy();
    } else if (node->output()->type() == c10::DeviceObjType::get()) {
      const auto value =
          torch::jit::toIValue(node->kind() == c10::aten::device ? node->input(0) : node->output());
      if (value && names_an_accelerator(*value))
        node->output()->replaceAllUsesWith(graph.insertConstant(device));
    }
  }
  for (const torch::jit::Module& part : module.modules()) {
    for (size_t slot = 0; slot < part.num_slots(); ++slot) {
      const c10::IValue& value = part._ivalue()->getSlot(slot);
      if (names_an_accelerator(value) &&
          (value.isDevice() || part.type()->getAttributeName(slot).ends_with("device")))
        part._ivalue()->setSlot(slot, value.isDevice() ? c10::IValue(device) : c10::IValue(device.str()));
    }
  }
}

std::string why_not_loaded(const std::exception& error, std::string_view bytes) {
  if (const auto mistake = io::mistaken_model(bytes)) return *mistake;
  if (io::is_export_archive(bytes)) return "is a torch.export archive; give it a name that ends in .pt2";
  if (!io::is_torchscript(bytes))
    return fmt::format("is not a TorchScript model or a torch.export archive; {}", io::kHowToExport);
  const std::string text = std::string(error.what()).substr(0, 1000);
  if (std::smatch name; std::regex_search(text, name, std::regex(R"(Unknown builtin op: (\w+::\w+))"))) {
    return fmt::format("uses the operator {}, which this LibTorch does not have; save a model without it",
                       name.str(1));
  }
  if (text.find("required keyword attribute 'value' is undefined") != std::string::npos) {
    return "was saved after torch.jit.optimize_for_inference, whose oneDNN constants cannot be loaded again; "
           "save it before that call";
  }
  return fmt::format(
      "is TorchScript that this LibTorch cannot load: {}; save it again with a PyTorch of the version that "
      "'bench --version' shows",
      failure_text(error));
}

}  // namespace

std::vector<Node*> nodes_of(const torch::jit::Module& module) {
  std::vector<Node*> nodes;
  for (torch::jit::Function* function : module._ivalue()->compilation_unit()->get_functions()) {
    if (function->isGraphFunction())
      add_nodes(*torch::jit::toGraphFunction(*function).graph()->block(), nodes);
  }
  return nodes;
}

torch::jit::Module load_script(const std::string& path, torch::Device device) {
  std::istringstream bytes(io::read_file(path, io::kMaxWeightBytes));
  // Loading warns of what PyTorch has deprecated, such as quantized tensors, which is no matter here.
  struct : c10::WarningHandler {
    void process(const c10::Warning& /*warning*/) override {}
  } silence;
  const c10::WarningUtils::WarningHandlerGuard warnings(&silence);
  try {
    torch::jit::Module module = torch::jit::load(bytes, device);
    module.get_method("forward");
    retarget(module, device);
    mark_calls(module);
    module.eval();
    return module;
  } catch (const std::exception& error) {
    if (is_from_allocator(error)) throw;
    throw Error("'{}' {}", path, why_not_loaded(error, bytes.view()));
  }
}

}  // namespace bench
