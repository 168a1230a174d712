#include "operators.h"

#include <ATen/ScalarOps.h>

#include <set>

#include "bench/base/error.h"
#include "bench/base/text.h"
#include "numbers.h"

namespace bench::exported {
namespace {

c10::TypePtr without_optional(const c10::TypePtr& type) {
  return type->kind() == c10::TypeKind::OptionalType ? type->containedType(0) : type;
}

/// It takes or gives tensors, and takes no text but for choosing among its ways to compute. That leaves out
/// from_file and _print, and any such operator that a later LibTorch adds.
bool only_computes(const c10::FunctionSchema& schema) {
  static const std::set<std::string> choices = {
      "approximate",  "assert_msg", "driver",        "equation", "indexing", "interpolation",
      "mode",         "norm",       "ord",           "p",        "pad_mode", "padding",
      "padding_side", "reduce",     "rounding_mode", "side",     "UPLO"};
  // These reach past a tensor's bounds, or into autograd.
  static const std::set<std::string> unchecked = {"aten::_backward", "aten::_reshape_alias",
                                                  "aten::set_",      "aten::set",
                                                  "aten::set_data",  "aten::record_stream"};
  bool has_tensors = schema.name() == "aten::_assert_scalar";
  for (const auto* arguments : {&schema.arguments(), &schema.returns()}) {
    for (const c10::Argument& argument : *arguments) {
      const std::string type = argument.type()->str();
      has_tensors = has_tensors || type.starts_with("Tensor");
      if (type.starts_with("str") && !choices.contains(argument.name())) return false;
    }
  }
  return has_tensors && !unchecked.contains(schema.name());
}

c10::OperatorHandle find_operator(const std::string& target) {
  std::vector<std::string> parts = split(target, '.');  // torch.ops.aten.add.Tensor
  std::optional<c10::OperatorHandle> op;
  if (parts.size() == 5 && target.starts_with("torch.ops.aten.")) {
    // An export leaves out each contiguous() that its own strides did not need, and a device or a layout may
    // give others. A reshape is the same view wherever there is one.
    if ((parts[3] == "view" || parts[3] == "_unsafe_view") && parts[4] == "default") parts[3] = "reshape";
    op =
        c10::Dispatcher::singleton().findSchema({"aten::" + parts[3], parts[4] == "default" ? "" : parts[4]});
  }
  const std::string name = replace_all(replace_all(target, "torch.ops.", ""), ".default", "");
  if (op && only_computes(op->schema())) return *op;
  if (op) throw Error("calls {}, which does more than compute on tensors; export the model without it", name);
  throw Error(
      "uses the operator {}, which {}", name,
      name.starts_with("aten.")
          ? "this LibTorch does not have; export it with the PyTorch version that 'bench --version' shows"
          : "is not one of ATen's; export the model without it");
}

/// Gives it its type, and works out what is constant.
Argument typed(Argument argument, const c10::TypePtr& type) {
  argument.type = without_optional(type);
  if (argument.kind == Argument::Kind::constant)
    argument.constant = as_wanted(argument.constant, argument.type);
  if (argument.kind != Argument::Kind::list) return argument;
  TORCH_CHECK(argument.type->kind() == c10::TypeKind::ListType, "a list is given for a ", type->str());
  for (Argument& item : argument.items) item = typed(item, argument.type->containedType(0));
  if (std::ranges::any_of(argument.items,
                          [](const Argument& item) { return item.kind != Argument::Kind::constant; }))
    return argument;
  c10::impl::GenericList list(argument.type->containedType(0));
  for (const Argument& item : argument.items) list.push_back(item.constant);
  return {.constant = list, .type = argument.type};
}

}  // namespace

bool is_export_check(const std::string& target) {
  return target.starts_with("torch.ops.aten._assert_tensor_metadata.") ||
         target.starts_with("torch.ops.aten.sym_constrain_range") ||
         target.starts_with("torch.ops.profiler.");
}

c10::IValue as_wanted(c10::IValue value, const c10::TypePtr& type) {
  if (!type || !value.isScalar()) return value;
  if (type->kind() == c10::TypeKind::FloatType) return value.toScalar().toDouble();
  if (type->kind() != c10::TypeKind::TensorType) return value;
  return at::native::wrapped_scalar_tensor(value.toScalar());
}

Node bind_operator(const std::string& target, const std::vector<std::pair<std::string, Argument>>& given) {
  if (const NumberOperator* arithmetic = find_number_operator(target)) {
    Node node{.name = target, .on_numbers = arithmetic->run};
    for (const auto& [name, argument] : given) node.inputs.push_back(argument);
    TORCH_CHECK(given.size() == arithmetic->operands &&
                    std::ranges::count(node.inputs, Argument::Kind::list, &Argument::kind) == 0,
                target, " has the wrong operands");
    return node;
  }
  Node node{.op = find_operator(target)};
  const c10::FunctionSchema& schema = node.op->schema();
  node.name = split(schema.name(), ':').back();
  std::map<std::string, Argument> left(given.begin(), given.end());
  if (node.name == "reshape" && left.contains("size")) left["shape"] = left.extract("size").mapped();
  for (const c10::Argument& wanted : schema.arguments()) {
    const auto found = left.extract(wanted.name());
    TORCH_CHECK(found || wanted.default_value(), node.name, " lacks its ", wanted.name());
    Argument argument = found ? found.mapped() : Argument{.constant = *wanted.default_value()};
    if (wanted.N() &&
        (argument.constant.isInt() || argument.kind == Argument::Kind::slot))  // one size for all sides
      argument = {.kind = Argument::Kind::list, .items = std::vector(*wanted.N(), argument)};
    // An export turns cuDNN off while it traces.
    if (wanted.name().starts_with("cudnn_enable")) argument = {.constant = true};
    if (wanted.name() == "pin_memory") argument = {};
    node.inputs.push_back(typed(argument, wanted.type()));
  }
  if (left.empty()) return node;
  throw Error(
      "gives {} an argument, {}, that this LibTorch does not know; export it with the PyTorch version that "
      "'bench --version' shows",
      node.name, left.begin()->first);
}

bool is_recurrent(const Node& node) {
  return node.input("params") != nullptr && node.input("train") != nullptr;
}

void free_mode(Node& node, Program& program) {
  if (node.name == "_native_batch_norm_legit_no_training") node.evaluates = true;
  const Argument* statistics = node.input("running_mean");
  if (statistics != nullptr && statistics->kind != Argument::Kind::slot)
    return;  // it is the same in both modes
  Argument* mode = nullptr;
  Argument* rate = node.input("dropout_p");
  for (const char* name : {"train", "training", "use_input_stats"}) mode = mode ? mode : node.input(name);
  const bool has_mode = mode != nullptr && mode->constant.isBool();
  const bool trains = has_mode && mode->constant.toBool();
  if (has_mode) (trains ? program.has_training_layers : node.evaluates) = true;
  if (has_mode && rate == nullptr) rate = node.input(is_recurrent(node) ? "dropout" : "p");
  if (rate != nullptr && rate->constant.isDouble()) {
    rate->kind = Argument::Kind::dropout;
    if (has_mode && !trains) rate->constant = 0.0;
  }
  // cuDNN's recurrent layers have a backward pass only in training mode.
  if (trains || is_recurrent(node)) mode->kind = Argument::Kind::training;
}

}  // namespace bench::exported
