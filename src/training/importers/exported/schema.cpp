#include "schema.h"

#include <set>

#include "base/files/limits.h"
#include "bench/base/error.h"
#include "bench/base/text.h"
#include "operators.h"
#include "results/json.h"

namespace bench::exported {
namespace {

constexpr int64_t kSchemaMajor = 8;
constexpr size_t kMostNameParts = 100;
constexpr int64_t kStrided = 7;

using Names = std::map<std::string, Argument>;
using NamedArguments = std::vector<std::pair<std::string, Argument>>;

Error unsupported(const std::string& what) {
  return Error("has {}, which bench cannot run; export the model without that", what);
}

/// A union has one key.
std::pair<std::string, const Json&> only_entry(const Json& object) {
  TORCH_CHECK(object.is_object() && object.size() == 1, "a union has other than one member");
  return {object.begin().key(), object.begin().value()};
}

const Json::array_t& items_of(const Json& array) { return array.get_ref<const Json::array_t&>(); }

torch::ScalarType type_of(const Json& code) {
  constexpr std::array kTypes = {at::kByte,        at::kChar,         at::kShort,         at::kInt,
                                 at::kLong,        at::kHalf,         at::kFloat,         at::kDouble,
                                 at::kComplexHalf, at::kComplexFloat, at::kComplexDouble, at::kBool,
                                 at::kBFloat16};
  if (code < 1 || code > kTypes.size()) throw unsupported("tensors of float8, or of another rare type");
  return kTypes.at(code.get<size_t>() - 1);
}

/// JSON has no infinities, so those are text.
double real_in(const Json& number) {
  if (!number.is_string()) return number.get<double>();
  return number == "Infinity" ? INFINITY : number == "-Infinity" ? -INFINITY : NAN;
}

Size size_in(const Json& size) {
  if (size.contains("as_int")) {
    TORCH_CHECK(size["as_int"].get<int64_t>() >= 0, "a size is negative");
    return {size["as_int"].get<int64_t>()};
  }
  const Json& expression = size.at("as_expr");
  const auto text = expression.at("expr_str").get<std::string>();  // Symbol('s0', integer=True), or more
  const bool hinted = expression.contains("hint") && !expression["hint"].is_null();
  return {hinted ? size_in(Json{{"as_int", expression["hint"].at("as_int")}}).example : std::nullopt,
          text.starts_with("Symbol('") ? split(text, '\'')[1] : text};
}

std::string checked_path(const std::string& path) {
  const std::vector<std::string> parts = split(path, '.');
  TORCH_CHECK(parts.size() <= kMostNameParts && std::ranges::count(parts, "") == 0,
              "a name is out of bounds");
  return path;
}

Argument slot_argument(Slot slot) { return {.kind = Argument::Kind::slot, .slot = slot}; }

/// Calls `named` for each value of the graph that it names.
template <class Named>
Argument argument_in(const Json& argument, const Named& named) {
  const auto [kind, value] = only_entry(argument);
  static const std::map<std::string, std::string> lists = {{"as_tensors", "as_tensor"},
                                                           {"as_ints", "as_int"},
                                                           {"as_floats", "as_float"},
                                                           {"as_bools", "as_bool"},
                                                           {"as_strings", "as_string"},
                                                           {"as_sym_ints", "as_sym_int"},
                                                           {"as_sym_floats", "as_sym_float"},
                                                           {"as_sym_bools", "as_sym_bool"},
                                                           {"as_optional_tensors", "as_optional_tensor"}};
  if (lists.contains(kind)) {
    Argument list{Argument::Kind::list};
    for (const Json& item : items_of(value))
      list.items.push_back(argument_in(Json{{lists.at(kind), item}}, named));
    return list;
  }
  if (kind.starts_with("as_sym_") || kind == "as_optional_tensor") return argument_in(value, named);
  if (kind == "as_tensor") return named(value.at("name").template get<std::string>());
  if (kind == "as_name") return named(value.template get<std::string>());
  if (kind == "as_none") return {};
  if (kind == "as_int") return {.constant = value.template get<int64_t>()};
  if (kind == "as_float") return {.constant = real_in(value)};
  if (kind == "as_bool") return {.constant = value.template get<bool>()};
  if (kind == "as_string") return {.constant = value.template get<std::string>()};
  if (kind == "as_complex")
    return {.constant = c10::complex<double>(real_in(value.at("real")), real_in(value.at("imag")))};
  if (kind == "as_device") return {Argument::Kind::device};
  if (kind == "as_scalar_type") return {Argument::Kind::type, type_of(value)};
  if (kind == "as_layout" && value == kStrided) return {.constant = at::kStrided};
  if (kind == "as_memory_format") {
    using enum at::MemoryFormat;
    return {.constant = std::array{Contiguous, ChannelsLast, ChannelsLast3d, Preserve}.at(
                value.template get<size_t>() - 1)};
  }
  throw unsupported(kind == "as_layout" ? "sparse tensors" : "an argument of the kind " + kind);
}

/// A tree of PyTorch's is JSON in a string.
Json tree_in(const Json& text) {
  const bool sound = text.is_string() && !nests_deeper(text.get<std::string>(), io::kMaxJsonDepth);
  return sound ? Json::parse(text.get<std::string>(), nullptr, /*allow_exceptions=*/false) : Json();
}

/// Each leaf goes by the keys or numbers that lead to it.
void add_leaves(const Json& tree, const std::string& name, std::vector<std::string>& names) {
  if (tree.at("type").is_null()) return names.push_back(name.empty() ? "output" : name);
  const Json keys = tree_in(tree.at("context"));
  const Json::array_t& children = items_of(tree.at("children_spec"));
  for (size_t i = 0; i < children.size(); ++i) {
    const bool keyed = keys.is_array() && i < keys.size() && keys[i].is_string();
    add_leaves(children[i],
               keyed ? (name.empty() ? "" : name + ".") + keys[i].get<std::string>().substr(0, 100)
                     : fmt::format("{}[{}]", name.empty() ? "output" : name, i),
               names);
  }
}

std::vector<std::string> output_names(const Json& module) {
  std::vector<std::string> names;
  add_leaves(tree_in(module.at("module_call_graph").at(0).at("signature").at("out_spec")).at(1), "", names);
  return names;
}

class ProgramReader {
 public:
  Program read(const Json& model) {
    const Json& module = model.at("graph_module");
    const Json& graph = module.at("graph");
    for (const auto& [symbol, range] : model.at("range_constraints").items()) {
      const auto bound = [](const Json& value, int64_t absent) {
        return value.is_null() ? absent : value.get<int64_t>();
      };
      program_.ranges[symbol] = {bound(range.at("min_val"), 0), bound(range.at("max_val"), INT64_MAX)};
    }
    Names names;
    for (const Json& spec : items_of(module.at("signature").at("input_specs"))) add_input(spec, graph, names);
    for (const Json& node : items_of(graph.at("nodes"))) add_node(node, graph, names, {});
    add_outputs(module, names);
    return std::move(program_);
  }

 private:
  Argument define(const std::string& name, const Json& graph, Names& names) {
    const Json& tensors = graph.at("tensor_values");
    program_.tensors.push_back(tensors.contains(name) ? std::optional(read_tensor_meta(tensors[name]))
                                                      : std::nullopt);
    return names[name] = slot_argument(program_.tensors.size() - 1);
  }

  static Argument used(const Json& argument, const Names& names) {
    return argument_in(argument, [&](const std::string& name) {
      TORCH_CHECK(names.contains(name), "it uses ", name, " before it has it");
      return names.at(name);
    });
  }

  Slot define_tensor(const Json& tensor, const Json& graph, Names& names) {
    const Slot slot = define(tensor.at("name"), graph, names).slot;
    TORCH_CHECK(program_.tensors[slot], "an input has no shape");
    return slot;
  }

  void add_input(const Json& spec, const Json& graph, Names& names) {
    const auto [kind, value] = only_entry(spec);
    if (kind == "constant_input") return;  // it is written into the nodes
    if (kind == "parameter" || kind == "buffer" || kind == "tensor_constant") {
      const std::string name = checked_path(value.at(kind + "_name"));
      TORCH_CHECK(weight_numbers_.emplace(name, program_.weights.size()).second, "two weights have one name");
      const bool kept = kind == "buffer" && value.at("persistent").get<bool>();
      program_.weights.push_back({name,
                                  kind == "parameter" ? Weight::Kind::parameter
                                  : kept              ? Weight::Kind::buffer
                                                      : Weight::Kind::constant,
                                  define_tensor(value.at("arg"), graph, names)});
      return;
    }
    if (kind != "user_input") throw unsupported("a custom class, or an operator with side effects");
    const auto [type, input] = only_entry(value.at("arg"));
    if (type == "as_tensor") {
      program_.inputs.push_back({input.at("name"), define_tensor(input, graph, names)});
    } else if (type == "as_sym_int" && input.contains("as_name")) {  // it keeps its example's value
      const auto name = input["as_name"].get<std::string>();
      names[name] = {
          .constant =
              graph.at("sym_int_values").at(name).at("as_expr").at("hint").at("as_int").get<int64_t>()};
    }
  }

  void add_outputs(const Json& module, const Names& names) {
    const Json::array_t& specs = items_of(module.at("signature").at("output_specs"));
    const std::vector<std::string> keys = output_names(module);
    size_t number = 0;
    for (const Json& spec : specs) {
      const auto [kind, value] = only_entry(spec);
      if (kind == "user_input_mutation") continue;
      if (kind == "buffer_mutation" || kind == "parameter_mutation") {
        const Argument next = used(Json{{"as_tensor", value.at("arg")}}, names);
        program_.weights[weight_numbers_.at(value.at(replace_all(kind, "mutation", "name")))].next =
            next.slots().at(0);
        continue;
      }
      if (kind != "user_output") throw unsupported("its backward pass in it");
      const Argument output = used(value.at("arg"), names);
      const std::string name = number < keys.size() ? keys[number] : "output";
      if (output.kind == Argument::Kind::slot && program_.tensors[output.slot])
        program_.outputs.push_back({name, output.slot});
      ++number;
    }
  }

  /// From entries of "key,path,class", parted by semicolons.
  std::vector<std::string> modules_of(const Json& node) {
    std::vector<std::string> paths;
    for (const std::string& entry : split(node.at("metadata").value("nn_module_stack", ""), ';')) {
      const std::vector<std::string> fields = split(entry, ',');
      if (fields.size() != 3 || fields[1].empty() || fields[1].starts_with("_empty_nn_module_stack"))
        continue;
      program_.from_transformers = program_.from_transformers || fields[2].starts_with("transformers.");
      program_.module_types[paths.emplace_back(checked_path(fields[1]))] = split(fields[2], '.').back();
    }
    return paths;
  }

  /// For a node of our own, with one result.
  Argument add_own(const std::string& target, const NamedArguments& inputs, const Region& region,
                   const std::vector<std::string>& modules,
                   const std::optional<TensorMeta>& meta = std::nullopt) {
    Node& node = program_.nodes.emplace_back(bind_operator(target, inputs));
    node.region = region;
    node.modules = modules;
    program_.tensors.push_back(meta);
    return node.outputs.emplace_back(slot_argument(program_.tensors.size() - 1));
  }

  std::vector<Argument> add_graph(const Json& argument, const std::vector<Argument>& operands,
                                  const Region& region, const std::vector<std::string>& modules) {
    const Json& graph = argument.at("as_graph").at("graph");
    Names names;
    size_t number = 0;
    for (const Json& input : items_of(graph.at("inputs"))) {
      argument_in(input, [&](const std::string& name) { return names[name] = operands.at(number); });
      ++number;
    }
    const size_t first = program_.nodes.size();
    for (const Json& node : items_of(graph.at("nodes"))) add_node(node, graph, names, region);
    for (Node& node : std::span(program_.nodes).subspan(first)) {
      if (node.modules.empty()) node.modules = modules;
    }
    std::vector<Argument> results;
    for (const Json& output : items_of(graph.at("outputs"))) results.push_back(used(output, names));
    return results;
  }

  /// Both branches go into the list, each under its condition.
  std::vector<Argument> add_branches(const Json& node, const Names& names, const Region& region) {
    const std::vector<std::string> modules = modules_of(node);
    const auto input = [&](size_t index) -> const Json& { return node.at("inputs").at(index).at("arg"); };
    const bool is_tensor = input(0).contains("as_tensor");
    const Argument holds =
        is_tensor
            ? add_own("torch.ops.aten.is_nonzero.default", {{"self", used(input(0), names)}}, region, modules)
            : add_own("_operator.pos", {{"", used(input(0), names)}}, region, modules);
    const Argument fails = add_own("torch.sym_not", {{"", holds}}, region, modules);
    const auto branch = [&](size_t index, const Argument& condition) {
      return add_graph(input(index), used(input(3), names).items,
                       {region.no_gradients, region.autocast, condition.slot}, modules);
    };
    std::vector<Argument> results = branch(1, holds);
    const std::vector<Argument> others = branch(2, fails);
    for (size_t i = 0; i < results.size(); ++i) {
      const auto meta =
          results[i].kind == Argument::Kind::slot ? program_.tensors[results[i].slot] : std::nullopt;
      results[i] = add_own("torch.sym_ite", {{"", holds}, {"", results[i]}, {"", others.at(i)}}, region,
                           modules, meta);
    }
    return results;
  }

  /// no_grad or autocast: some settings, the graph, and its operands.
  std::vector<Argument> add_region(const Json& node, bool autocast, const Names& names, Region region) {
    const Json::array_t& inputs = items_of(node.at("inputs"));
    const size_t graph = autocast ? 4 : 1;
    const bool enabled = inputs.at(autocast ? 2 : 0).at("arg").at("as_bool");
    if (autocast) {
      const Json& type = inputs[1].at("arg");
      region.autocast.emplace();
      if (enabled)
        *region.autocast = type.contains("as_scalar_type") ? type_of(type["as_scalar_type"]) : at::kBFloat16;
    } else {
      region.no_gradients = !enabled;
    }
    std::vector<Argument> operands;
    for (size_t i = graph + 1; i < inputs.size(); ++i) operands.push_back(used(inputs[i].at("arg"), names));
    return add_graph(inputs.at(graph).at("arg"), operands, region, modules_of(node));
  }

  void add_node(const Json& node, const Json& graph, Names& names, const Region& region) {
    const auto target = node.at("target").get<std::string>();
    if (is_export_check(target)) return;
    const bool branches = target == "torch.ops.higher_order.cond";
    const bool autocast = target == "torch.ops.higher_order.wrap_with_autocast";
    if (branches || autocast || target == "torch.ops.higher_order.wrap_with_set_grad_enabled") {
      const auto results =
          branches ? add_branches(node, names, region) : add_region(node, autocast, names, region);
      size_t number = 0;
      for (const Json& output : items_of(node.at("outputs"))) {
        if (output.contains("as_none")) ++number;
        argument_in(output, [&](const std::string& name) { return names[name] = results.at(number++); });
      }
      return;
    }
    if (target.starts_with("torch.ops.higher_order."))
      throw unsupported("a call of " + split(target, '.').back());
    NamedArguments inputs;
    for (const Json& input : items_of(node.at("inputs")))
      inputs.emplace_back(input.at("name"), used(input.at("arg"), names));
    Node bound = bind_operator(target, inputs);
    for (const Json& output : items_of(node.at("outputs")))
      bound.outputs.push_back(
          argument_in(output, [&](const std::string& name) { return define(name, graph, names); }));
    bound.region = region;
    bound.modules = modules_of(node);
    free_mode(bound, program_);
    program_.nodes.push_back(std::move(bound));
  }

  Program program_;
  std::map<std::string, size_t> weight_numbers_;
};

}  // namespace

TensorMeta read_tensor_meta(const Json& meta) {
  if (meta.at("layout") != kStrided) throw unsupported("sparse tensors");
  TensorMeta result{type_of(meta.at("dtype"))};
  for (const Json& size : items_of(meta.at("sizes"))) result.sizes.push_back(size_in(size));
  return result;
}

Program read_program(const Json& model) {
  // A minor version only adds, and what is unknown is refused where it is met.
  if (const auto major = model.at("schema_version").at("major").get<int64_t>(); major != kSchemaMajor) {
    throw Error("has export schema {}, and this bench reads {}; {}", major, kSchemaMajor,
                major > kSchemaMajor
                    ? "update bench, or export it with the PyTorch version that 'bench --version' shows"
                    : "export it again with PyTorch 2.9 or later");
  }
  return ProgramReader().read(model);
}

}  // namespace bench::exported
