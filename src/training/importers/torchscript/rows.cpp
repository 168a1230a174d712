// TorchScript inlines its modules before it runs them, so operators of our own mark where each begins and
// ends.
#include <torch/csrc/jit/ir/ir.h>
#include <torch/csrc/jit/runtime/custom_operator.h>

#include "bench/training/watch.h"
#include "script.h"

namespace bench {
namespace {

thread_local ScriptRows* current_rows = nullptr;

torch::jit::Operator marker(const char* name,
                            void (ScriptRows::*tell)(const c10::IValue&, const c10::IValue&)) {
  const auto run = [tell](torch::jit::Stack& stack) {
    if (current_rows != nullptr) (current_rows->*tell)(stack[stack.size() - 2], stack.back());
    torch::jit::drop(stack, 2);
  };
  // Conservative analysis gives it side effects, which keeps it in the graph and in its place.
  return {fmt::format("bench::{}(Any module, Any value) -> ()", name), torch::jit::Operation(run),
          c10::AliasAnalysisKind::CONSERVATIVE};
}

}  // namespace

void mark_calls(const torch::jit::Module& module) {
  static const torch::jit::RegisterOperators kMarkers(
      {marker("enter", &ScriptRows::enter), marker("leave", &ScriptRows::leave)});
  for (torch::jit::Node* call : nodes_of(module)) {
    if (call->kind() != c10::prim::CallMethod || call->outputs().size() != 1) continue;
    torch::jit::Graph& graph = *call->owningGraph();
    torch::jit::Value* callee = call->input(0);
    if (callee == graph.inputs()[0] || !callee->type()->is_module()) continue;
    const auto mark = [&](const char* name, torch::jit::Value* value) {
      return graph.create(c10::Symbol::fromQualString(name), {callee, value}, 0);
    };
    mark("bench::enter", call->input(call->inputs().size() > 1 ? 1 : 0))->insertBefore(call);
    mark("bench::leave", call->output())->insertAfter(call);
  }
}

ScriptRows::ScriptRows(const Rows& rows, const torch::nn::Module* own, const torch::Tensor& input)
    : rows_(rows), own_(own), latest_(input), current_(current_rows, this) {
  active_watcher->enter(own_, latest_);
}

void ScriptRows::note_tensors(const c10::IValue& value) {
  std::vector<torch::Tensor> tensors;
  if (!value.isObject()) {
    value.visit([&](const c10::IValue& part) {
      if (part.isTensor() && part.toTensor().defined()) tensors.push_back(part.toTensor());
      return false;
    });
  }
  if (tensors.empty()) return;
  active_watcher->made(tensors);
  latest_ = tensors.front();
}

void ScriptRows::enter(const c10::IValue& module, const c10::IValue& input) {
  const auto row = rows_.find(&module.toObjectRef());
  if (row == rows_.end()) return;
  note_tensors(input);
  if (depth_++ == 0) active_watcher->leave(own_, latest_);
  active_watcher->enter(row->second, latest_);
}

void ScriptRows::leave(const c10::IValue& module, const c10::IValue& output) {
  const auto row = rows_.find(&module.toObjectRef());
  if (row == rows_.end()) return;
  note_tensors(output);
  active_watcher->leave(row->second, latest_);
  if (--depth_ == 0) active_watcher->enter(own_, latest_);
}

void ScriptRows::end(const torch::Tensor& output) { active_watcher->leave(own_, output); }

}  // namespace bench
