#include "signature.h"

#include <numeric>

#include "bench/base/error.h"
#include "bench/base/ranges.h"

namespace bench::exported {
namespace {

using Loss = Objective::Loss;

constexpr double kMostSampleValues = 1e9;

/// Which sizes are the batch's.
struct BatchAxis {
  int64_t dimension = 0;
  int64_t example = 0;
  std::set<std::string> symbols;  // none if it is fixed

  /// None unless it has the batch exactly once.
  std::optional<int64_t> find_in(const TensorMeta& meta) const {
    const int64_t rank = std::ssize(meta.sizes);
    if (symbols.empty()) {
      for (const int64_t at : {dimension, int64_t{0}}) {
        if (at < rank && meta.sizes[at].example == example) return at;
      }
      return std::nullopt;
    }
    const auto is_batch = [&](const Size& size) { return symbols.contains(size.symbol); };
    const auto follows = [&](const Size& size) {
      return !size.example || std::ranges::any_of(symbols, [&](const std::string& symbol) {
        return size.symbol == symbol || size.symbol.find("'" + symbol + "'") != std::string::npos;
      });
    };
    const int64_t at = std::ranges::find_if(meta.sizes, is_batch) - meta.sizes.begin();
    return at < rank && std::ranges::count_if(meta.sizes, follows) == 1 ? std::optional(at) : std::nullopt;
  }
};

std::vector<int64_t> sample_shape(const TensorMeta& meta, std::optional<int64_t> batch_dim) {
  std::vector<int64_t> shape = meta.example_shape();
  if (batch_dim) shape.erase(shape.begin() + *batch_dim);
  return shape;
}

/// The sizes that a recurrent layer or attention takes for the batch and for time.
std::optional<std::pair<Size, Size>> batch_and_time(const Program& program, const Node& node) {
  const auto sizes_of = [&](const char* argument) {
    const Argument* input = node.input(argument);
    const bool known =
        input != nullptr && input->kind == Argument::Kind::slot && program.tensors[input->slot];
    return known ? program.tensors[input->slot]->sizes : std::vector<Size>();
  };
  if (const Argument* first = node.input("batch_first"); first != nullptr && first->constant.isBool()) {
    const std::vector<Size> sizes = sizes_of("input");
    if (sizes.size() == 3)
      return first->constant.toBool() ? std::pair(sizes[0], sizes[1]) : std::pair(sizes[1], sizes[0]);
  }
  if (const std::vector<Size> sizes = sizes_of("query"); sizes.size() == 4)
    return std::pair(sizes[0], sizes[2]);
  // nn.MultiheadAttention projects time x batch x width, whichever it was given.
  const bool attends =
      !node.modules.empty() && program.module_types.at(node.modules.back()) == "MultiheadAttention";
  if (attends && node.name == "linear" && sizes_of("input").size() == 3)
    return std::pair(sizes_of("input")[1], sizes_of("input")[0]);
  return std::nullopt;
}

/// 1 for a model that takes time first, as nn.LSTM and nn.Transformer do by default. None if no layer tells.
std::optional<int64_t> batch_dimension_of(const Program& program) {
  const std::vector<Size> sizes =
      program.inputs.empty() ? std::vector<Size>() : program.tensors[program.inputs[0].slot]->sizes;
  if (sizes.size() < 2 || sizes[0] == sizes[1]) return std::nullopt;
  for (const Node& node : program.nodes) {
    const auto taken = batch_and_time(program, node);
    if (taken == std::pair(sizes[0], sizes[1])) return 0;
    if (taken == std::pair(sizes[1], sizes[0])) return 1;
  }
  return std::nullopt;
}

/// Dim.DYNAMIC gives each input a symbol of its own, so those with the same example count as one.
BatchAxis batch_axis(const Program& program, const Flow& flow, int64_t dimension) {
  BatchAxis axis{dimension};
  for (const NamedSlot& input : program.inputs) {
    const TensorMeta& meta = *program.tensors[input.slot];
    if (std::ssize(meta.sizes) <= dimension) continue;
    const int64_t example = meta.example_shape()[dimension];
    const bool is_first = axis.example == 0;
    if (is_first) axis.example = example;
    if (example == axis.example && program.ranges.contains(meta.sizes[dimension].symbol) &&
        (is_first || !axis.symbols.empty()))
      axis.symbols.insert(meta.sizes[dimension].symbol);
  }
  if (axis.example == 0)
    throw Error("has no input with samples along dimension {}; export it with a batch, or change --batch-dim",
                dimension);
  // An input that indexes the batch, or whose size follows it in some other way, holds it to its example.
  const bool entangled = std::ranges::any_of(program.inputs, [&](const NamedSlot& input) {
    TensorMeta meta = *program.tensors[input.slot];
    const auto indexed =
        c10::isIntegralType(meta.type, /*includeBool=*/false) ? flow.indexed_by(input.slot) : std::nullopt;
    if (indexed && std::ranges::any_of(indexed->symbols, [&](const std::string& symbol) {
          return axis.symbols.contains(symbol);
        }))
      return true;
    if (axis.find_in(meta)) return false;
    meta.sizes.push_back({axis.example, axis.symbols.empty() ? "" : *axis.symbols.begin()});
    return !axis.find_in(meta);
  });
  if (entangled) axis.symbols.clear();
  return axis;
}

BatchSizes batch_sizes_of(const Program& program, const BatchAxis& axis) {
  if (axis.symbols.empty()) {
    return {axis.example, axis.example, axis.example,
            fmt::format("export it from an example of two samples or more, with {{{}: "
                        "torch.export.Dim.DYNAMIC}} for each "
                        "input in dynamic_shapes",
                        axis.dimension)};
  }
  BatchSizes sizes{.usual = axis.example,
                   .remedy = "export it with a torch.export.Dim whose min and max allow that"};
  for (const std::string& symbol : axis.symbols) {
    const auto [least, most] = program.ranges.at(symbol);
    if (least > 2) sizes.least = std::max(sizes.least, least);  // export says 2 where nothing was asked for
    sizes.most = std::min(sizes.most, most);
  }
  if (sizes.least > sizes.usual || sizes.usual > sizes.most)
    throw Error("is damaged: its example is outside its own range of batches; copy it or export it again");
  return sizes;
}

/// The dimension of a sample's output that has classes, if its shape or name suggests them.
std::optional<int64_t> class_dimension(const std::string& name, const std::vector<int64_t>& shape,
                                       const Signature& signature) {
  const auto any_input = [&](const auto& holds) { return std::ranges::any_of(signature.inputs, holds); };
  if (shape.empty()) return std::nullopt;
  const int64_t dimension = shape.size() == 2 ? 1 : 0;  // by token, or else by sample or pixel
  if (shape[dimension] < 2) return std::nullopt;
  if (name.find("logits") != std::string::npos) return dimension;
  for (const char* word : {"embed", "feature", "hidden", "pooler"}) {
    if (name.find(word) != std::string::npos) return std::nullopt;
  }
  if (any_input([&](const Input& input) { return !input.indexes && input.shape == shape; }))
    return std::nullopt;
  const bool suggested = shape.size() == 1 || any_input([&](const Input& input) {
                           if (shape.size() == 2) return input.indexes && input.indexes->rows == shape[1];
                           return input.shape.size() == shape.size() &&
                                  std::equal(shape.begin() + 1, shape.end(), input.shape.begin() + 1);
                         });
  return suggested ? std::optional(dimension) : std::nullopt;
}

Objective objective_of(const Program& program, const Flow& flow, const BatchAxis& axis,
                       const Signature& signature, const std::string& wanted) {
  std::vector<size_t> trainable;
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    std::set<Slot> reached;
    if (c10::isFloatingType(program.tensors[program.outputs[i].slot]->type) &&
        flow.reach(program.outputs[i].slot, reached))
      trainable.push_back(i);
  }
  const auto meta = [&](size_t output) { return *program.tensors[program.outputs[output].slot]; };
  std::ranges::stable_partition(trainable, [&](size_t i) { return program.outputs[i].name == "loss"; });
  const auto scalar = std::ranges::find_if(trainable, [&](size_t i) {
    const auto is_one = [](const Size& size) { return size.example == 1 && size.symbol.empty(); };
    return std::ranges::all_of(meta(i).sizes, is_one) && !axis.find_in(meta(i)) &&
           flow.depends_on_inputs(program.outputs[i].slot);
  });
  const auto main = std::ranges::find_if(trainable, [&](size_t i) {
    return axis.find_in(meta(i)) &&
           std::ranges::all_of(meta(i).sizes, [](const Size& size) { return size.example.has_value(); });
  });
  Objective objective;
  std::set<Slot> reached;
  if (scalar != trainable.end() && wanted.empty()) {
    objective = {.loss = Loss::own, .output = *scalar};
    if (program.outputs[*scalar].name == "loss") return objective;
    flow.reach(program.outputs[*scalar].slot, reached);
  } else if (main != trainable.end()) {
    objective = {Loss::squared_error, *main, *axis.find_in(meta(*main))};
    objective.shape = sample_shape(meta(*main), objective.batch_dim);
    const auto classes = class_dimension(wanted == "cross-entropy" ? "logits" : program.outputs[*main].name,
                                         objective.shape, signature);
    if (classes && wanted != "mse") objective.loss = Loss::cross_entropy;
    objective.class_dim = classes.value_or(0);
    flow.reach(program.outputs[*main].slot, reached);
  }
  if (wanted == "cross-entropy" && objective.loss != Loss::cross_entropy)
    throw Error("has no output with two or more classes for each sample; drop --loss");
  for (const size_t i : trainable) {
    if (flow.reach(program.outputs[i].slot, reached)) objective.others.push_back(i);
  }
  return objective;
}

bool is_a_class(const Input& input) {
  return input.batch_dim && input.indexes && !input.indexes->embedding && input.shape.empty();
}

void find_labels(const Program& program, const BatchAxis& axis, Signature& signature) {
  const auto labels = std::ranges::find_if(signature.inputs, is_a_class);
  if (signature.objective.loss != Loss::own || labels == signature.inputs.end()) return;
  signature.objective.labels = labels - signature.inputs.begin();
  for (size_t i = 0; i < program.outputs.size() && !signature.objective.logits; ++i) {
    const TensorMeta& meta = *program.tensors[program.outputs[i].slot];
    if (meta.sizes.size() == 2 && axis.find_in(meta) == 0 && meta.sizes[1].example == labels->indexes->rows)
      signature.objective.logits = i;
  }
}

}  // namespace

std::vector<int64_t> Objective::target_shape() const {
  std::vector<int64_t> sizes = shape;
  if (loss == Loss::cross_entropy) sizes.erase(sizes.begin() + class_dim);
  return sizes;
}

Signature signature_of(const Program& program, const Spec& spec) {
  if (program.outputs.empty()) throw Error("returns no tensor; export a model that does");
  const Flow flow(program);
  std::optional<int64_t> dimension = spec.parameter<int64_t>(kBatchDim);
  if (!dimension) dimension = batch_dimension_of(program);
  const BatchAxis axis = batch_axis(program, flow, dimension.value_or(0));
  Signature signature{.batches = batch_sizes_of(program, axis), .batch_is_known = dimension.has_value()};
  double values = 0;
  const auto count = [&](const std::vector<int64_t>& shape) {
    values += std::accumulate(shape.begin(), shape.end(), 1.0, [](double all, int64_t size) {
      return all * static_cast<double>(std::max<int64_t>(1, size));
    });
    if (values > kMostSampleValues)
      throw Error("has over 1e9 values in a sample, which is the limit; export it with smaller inputs");
  };
  for (const auto& [name, slot] : program.inputs) {
    const TensorMeta& meta = *program.tensors[slot];
    std::optional<int64_t> batch_dim = axis.find_in(meta);
    if (axis.symbols.empty() && batch_dim != axis.dimension) batch_dim.reset();
    const bool whole = c10::isIntegralType(meta.type, /*includeBool=*/false);
    count(signature.inputs
              .emplace_back(Input{name, meta.type, sample_shape(meta, batch_dim), batch_dim,
                                  whole ? flow.indexed_by(slot) : std::nullopt, !flow.users(slot).empty()})
              .shape);
    signature.other_sizes_vary =
        signature.other_sizes_vary || std::ranges::any_of(meta.sizes, [&](const Size& size) {
          return !size.symbol.empty() && !axis.symbols.contains(size.symbol);
        });
  }
  const auto rank = [](const Input& input) {
    return std::tuple(!input.batch_dim, !input.used, is_a_class(input), is_mask(input));
  };
  signature.first = std::ranges::min_element(signature.inputs, {}, rank) - signature.inputs.begin();
  signature.objective =
      objective_of(program, flow, axis, signature, spec.parameter<std::string>(kLoss).value_or(""));
  count(signature.objective.shape);
  find_labels(program, axis, signature);
  return signature;
}

std::string describe_loss(const Program& program, const Objective& objective) {
  const auto name = [&](size_t output) { return "'" + program.outputs[output].name + "'"; };
  std::vector<std::string> parts;
  if (objective.loss == Loss::own) parts.push_back("the model's own scalar " + name(objective.output));
  if (objective.loss == Loss::squared_error)
    parts.push_back("the squared error of " + name(objective.output));
  if (objective.loss == Loss::cross_entropy)
    parts.push_back(
        fmt::format("the cross-entropy of {} over {} classes", name(objective.output), objective.classes()));
  if (!objective.others.empty())
    parts.push_back(fmt::format("the mean square of {}, so that all the weights have a backward pass",
                                listed(mapped(objective.others, name))));
  return join(parts, ", plus ");
}

}  // namespace bench::exported
