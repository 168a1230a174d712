// TorchScript does not say what a module takes or gives, so that is found by trying.
#include <torch/csrc/jit/ir/ir.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>
#include <torch/csrc/jit/runtime/graph_executor.h>

#include <set>

#include "bench/base/error.h"
#include "ops/device/failure.h"
#include "script.h"

namespace bench {
namespace {

using torch::Tensor;

constexpr int64_t kMostTokens = 1 << 15;
constexpr int64_t kMostProbedValues = 1 << 26;

/// As Python does. cuDNN warns at every call of a loaded LSTM, whose weights are not one block.
class WarnOnce : public c10::WarningHandler {
  void process(const c10::Warning& warning) override {
    if (seen_.insert(warning.msg()).second) WarningHandler::process(warning);
  }
  std::set<std::string> seen_;
};

/// Op for op, as the other models run: the JIT's optimiser would rewrite the graph during the first steps.
c10::IValue call(torch::jit::Module& module, const Tensor& inputs) {
  const torch::jit::GraphOptimizerEnabledGuard optimise(false);
  static WarnOnce warn_once;
  const c10::WarningUtils::WarningHandlerGuard warnings(&warn_once);
  return module.forward({inputs});
}

/// The outputs that are rows x two or more numbers.
void add_candidates(const c10::IValue& output, int64_t rows, std::vector<Tensor>& candidates) {
  if (output.isTuple() || output.isList()) {
    for (const c10::IValue& item :
         output.isTuple() ? output.toTupleRef().elements().asArrayRef() : output.toListRef())
      add_candidates(item, rows, candidates);
  } else if (output.isGenericDict()) {
    for (const auto& item : output.toGenericDict()) add_candidates(item.value(), rows, candidates);
  } else if (output.isTensor()) {
    Tensor tensor = output.toTensor();
    if (rows == 1 && tensor.dim() == 1) tensor = tensor.unsqueeze(0);  // squeeze() took the batch away too
    if (tensor.is_floating_point() && tensor.dim() == 2 && tensor.size(0) == rows && tensor.size(1) > 1)
      candidates.push_back(tensor);
  }
}

/// The first of the narrowest that have room for the classes, since features are wider than logits. Where
/// the classes are not known, the first, as is the custom.
std::optional<Tensor> logits_among(const c10::IValue& outputs, int64_t rows, int64_t classes) {
  std::vector<Tensor> candidates;
  add_candidates(outputs, rows, candidates);
  if (candidates.empty()) return std::nullopt;
  if (classes == 0) return candidates.front();
  return *std::ranges::min_element(
      candidates, {}, [&](const Tensor& one) { return std::pair(one.size(1) < classes, one.size(1)); });
}

class Prober {
 public:
  Prober(const torch::jit::Module& module, const Spec& spec, std::vector<int64_t> shape, int64_t classes)
      : module_(module.deepcopy()), spec_(spec), shape_(std::move(shape)), classes_(classes) {}

  Signature find() {
    const int64_t batch = spec_.global_batch() / spec_.ranks;
    for (const torch::ScalarType type : {at::kFloat, at::kHalf, at::kBFloat16, at::kDouble, at::kLong}) {
      found_.input_type = type;
      const bool flexible = takes(2) && takes(3);
      if (!flexible && !(batch * spec_.ranks == spec_.global_batch() && takes(batch))) continue;
      if (!flexible) found_.fixed_batch = batch;
      if (type == at::kLong) {
        for (found_.tokens = 1;
             found_.tokens < kMostTokens && takes(flexible ? 2 : batch, 2 * found_.tokens - 1);)
          found_.tokens *= 2;
      }
      return found_;
    }
    throw refusal();
  }

 private:
  bool takes(int64_t rows, int64_t value = 0) {
    std::vector<int64_t> shape = shape_;
    shape.insert(shape.begin(), rows);
    try {
      const torch::NoGradGuard no_grad;
      const c10::IValue outputs = call(module_, torch::full(shape, value, found_.input_type));
      answered_ = true;
      const std::optional<Tensor> logits = logits_among(outputs, rows, classes_);
      if (!logits) return false;
      found_.classes = logits->size(1);
      found_.several_outputs = !outputs.isTensor();
      return true;
    } catch (const std::exception& error) {
      if (is_out_of_memory(error)) throw;
      problems_.emplace(found_.input_type, failure_text(error));
      return false;
    }
  }

  /// A fixed batch size is among the constants of the code.
  std::optional<int64_t> other_batch() {
    std::set<int64_t> sizes = {1};
    for (const torch::jit::Node* node : nodes_of(module_)) {
      const auto value =
          node->kind() == c10::prim::Constant ? torch::jit::toIValue(node->output()) : std::nullopt;
      if (value && value->isInt()) sizes.insert(value->toInt());
      if (value && value->isIntList() && !value->toIntList().empty()) sizes.insert(value->toIntList().get(0));
    }
    const int64_t most = std::clamp<int64_t>(kMostProbedValues / c10::multiply_integers(shape_), 1, 4096);
    const auto size =
        std::ranges::find_if(sizes, [&](int64_t rows) { return rows >= 1 && rows <= most && takes(rows); });
    return size != sizes.end() ? std::optional(*size) : std::nullopt;
  }

  Error refusal() {
    const bool integers = problems_[at::kFloat].find("'indices'") != std::string::npos;
    found_.input_type = integers ? at::kLong : at::kFloat;
    if (const auto rows = other_batch()) {
      return Error("'{}' takes only batches of {}, a size that is fixed in its code; give --batch_size {}",
                   spec_.model, *rows, *rows * (spec_.scaling == "weak" ? 1 : spec_.ranks));
    }
    if (answered_) {
      return Error(
          "'{}' is not a classifier; among its outputs must be a tensor of batch x classes, with two or more "
          "classes",
          spec_.model);
    }
    return Error("'{}' does not take {} samples of shape {}: {}; give the --input-shape that it takes",
                 spec_.model, integers ? "integer" : "float32", c10::Join("x", shape_),
                 problems_[found_.input_type]);
  }

  torch::jit::Module module_;
  const Spec& spec_;
  std::vector<int64_t> shape_;
  int64_t classes_;
  Signature found_;
  bool answered_ = false;
  std::map<torch::ScalarType, std::string> problems_;  // the first with each type of input
};

}  // namespace

Signature signature_of(const torch::jit::Module& module, const Spec& spec, const std::vector<int64_t>& shape,
                       int64_t classes) {
  return Prober(module, spec, shape, classes).find();
}

Tensor logits_of(torch::jit::Module& module, const Signature& signature, const Tensor& inputs) {
  const bool as_it_is = inputs.scalar_type() == signature.input_type;
  const std::optional<Tensor> logits = logits_among(
      call(module, as_it_is ? inputs : inputs.to(signature.input_type)), inputs.size(0), signature.classes);
  if (!logits) throw Error("the model returned no tensor of batch x classes; it must for every batch");
  return *logits;
}

}  // namespace bench
