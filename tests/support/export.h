// Writes small torch.export archives without Python. `scripts/measure exported` has those that PyTorch
// writes.
#pragma once

#include <fmt/format.h>

#include <cmath>
#include <map>

#include "bench/base/ranges.h"
#include "bench/base/text.h"

namespace bench {

using Records = std::map<std::string, std::string>;

/// Stored, and with no checksums.
inline std::string zipped(const Records& records) {
  const auto number = [](size_t value, size_t bytes) {
    return std::string(reinterpret_cast<const char*>(&value), bytes);
  };
  std::string body;
  std::string directory;
  for (const auto& [record, bytes] : records) {
    const std::string name = "model/" + record;
    const std::string header = number(20, 2) + std::string(12, '\0') + number(bytes.size(), 4) +
                               number(bytes.size(), 4) + number(name.size(), 4);
    directory += fmt::format("PK\1\2{}{}{}{}{}", number(20, 2), header, std::string(10, '\0'),
                             number(body.size(), 4), name);
    body += fmt::format("PK\3\4{}{}{}", header, name, bytes);
  }
  return body + directory + "PK\5\6" + number(0, 4) + number(records.size(), 2) + number(records.size(), 2) +
         number(directory.size(), 4) + number(body.size(), 4) + number(0, 2);
}

/// Its values are arguments as the archive's JSON has them.
class Export {
 public:
  using Shape = std::vector<int64_t>;
  using Inputs = std::vector<std::pair<std::string, std::string>>;
  static constexpr int64_t kBatch = -1;
  enum Type { kLong = 5, kFloat = 7, kBool = 12 };

  static std::string whole(int64_t value) { return fmt::format(R"({{"as_int":{}}})", value); }
  static std::string real(double value) { return fmt::format(R"({{"as_float":{}}})", value); }
  static std::string truth(bool value) { return fmt::format(R"({{"as_bool":{}}})", value); }
  static std::string wholes(const Shape& values) {
    return R"({"as_ints":[)" + join(mapped(values, [](int64_t one) { return std::to_string(one); }), ",") +
           "]}";
  }

  /// `record` names another weight that this one is tied to.
  std::string parameter(const std::string& name, const Shape& shape, bool frozen = false,
                        const std::string& record = "") {
    std::vector<float> values(count(shape));
    const double inputs =
        shape.size() > 1 ? static_cast<double>(values.size()) / static_cast<double>(shape[0]) : 1;
    for (float& value : values)
      value = static_cast<float>(std::sin(std::pow(++drawn_, 2)) / std::sqrt(inputs));
    store(name, record.empty() ? name : record, meta(shape, kFloat, !frozen),
          {reinterpret_cast<const char*>(values.data()), 4 * values.size()});
    return declare(
        fmt::format(R"("parameter":{{"parameter_name":"{}","arg":{{"name":"v{}"}}}})", name, tensors_.size()),
        shape, kFloat);
  }
  /// Of zeros.
  std::string buffer(const std::string& name, const Shape& shape, Type type = kFloat) {
    store(name, name, meta(shape, type), std::string(count(shape) * (type == kLong ? 8 : 4), '\0'));
    return declare(fmt::format(R"("buffer":{{"buffer_name":"{}","persistent":true,"arg":{{"name":"v{}"}}}})",
                               name, tensors_.size()),
                   shape, type);
  }
  std::string input(const std::string& name, const Shape& shape, Type type = kFloat) {
    specs_.push_back(fmt::format(R"({{"user_input":{{"arg":{{"as_tensor":{{"name":"{}"}}}}}}}})", name));
    return tensor(name, shape, type);
  }
  /// `module` is "path,Class".
  std::string call(const std::string& op, const Inputs& inputs, const Shape& shape,
                   const std::string& module = "", Type type = kFloat) {
    const std::string result = tensor(fmt::format("v{}", tensors_.size()), shape, type);
    const auto named = [](const auto& one) {
      return fmt::format(R"({{"name":"{}","arg":{}}})", one.first, one.second);
    };
    nodes_.push_back(fmt::format(
        R"({{"target":"torch.ops.{}","inputs":[{}],"outputs":[{}],"metadata":{{"nn_module_stack":"L,,Mine;L,{}"}}}})",
        op, join(mapped(inputs, named), ","), result, module));
    return result;
  }
  std::string linear(const std::string& name, const std::string& x, int64_t in, Shape shape,
                     bool frozen = false) {
    return call("aten.linear.default",
                {{"input", x},
                 {"weight", parameter(name + ".weight", {shape.back(), in}, frozen)},
                 {"bias", parameter(name + ".bias", {shape.back()}, frozen)}},
                shape, name + ",Linear");
  }
  std::string batch_norm(const std::string& name, const std::string& x, const Shape& shape,
                         bool training = true) {
    const std::string batches = buffer(name + ".num_batches_tracked", {}, kLong);
    if (training)
      call("aten.add_.Tensor", {{"self", batches}, {"other", whole(1)}}, {}, name + ",BatchNorm2d", kLong);
    return call("aten.batch_norm.default",
                {{"input", x},
                 {"weight", parameter(name + ".weight", {shape[1]})},
                 {"bias", parameter(name + ".bias", {shape[1]})},
                 {"running_mean", buffer(name + ".running_mean", {shape[1]})},
                 {"running_var", buffer(name + ".running_var", {shape[1]})},
                 {"training", truth(training)},
                 {"momentum", real(0.1)},
                 {"eps", real(0.5)},
                 {"cudnn_enabled", truth(false)}},
                shape, name + ",BatchNorm2d");
  }

  Records records(const std::vector<std::string>& outputs) const {
    const auto specs =
        mapped(outputs, [](const std::string& one) { return R"({"user_output":{"arg":)" + one + "}}"; });
    const auto leaves = mapped(outputs, [](const std::string&) { return std::string(R"({\"type\":null})"); });
    Records all = stored_;
    all.insert({{"archive_format", "pt2"},
                {"archive_version", "0"},
                {".data/version", "6"},
                {"data/weights/model_weights_config.json", R"({"config":{)" + join(config_, ",") + "}}"},
                {"data/constants/model_constants_config.json", R"({"config":{}})"}});
    all["models/model.json"] = fmt::format(
        R"({{"schema_version":{{"major":8,"minor":20}},"range_constraints":{{"s0":{}}},"graph_module":{{)"
        R"("graph":{{"nodes":[{}],"tensor_values":{{{}}}}},"signature":{{"input_specs":[{}],"output_specs":[{}]}},)"
        R"("module_call_graph":[{{"signature":{{"out_spec":"[1,{{\"type\":\"tuple\",\"context\":\"null\",\"children_spec\":[{}]}}]"}}}}]}}}})",
        range, join(nodes_, ","), join(tensors_, ","), join(specs_, ","), join(specs, ","),
        join(leaves, ","));
    return all;
  }

  std::string range = R"({"min_val":2,"max_val":null})";

 private:
  static int64_t count(const Shape& shape) {
    return shape.empty() ? 1 : shape[0] * count({shape.begin() + 1, shape.end()});
  }
  static std::string meta(const Shape& shape, Type type, bool trained = false) {
    std::vector<std::string> sizes;
    std::vector<std::string> strides;
    for (auto size = shape.begin(); size != shape.end(); ++size) {
      sizes.push_back(*size == kBatch ? R"j({"as_expr":{"expr_str":"Symbol('s0')","hint":{"as_int":4}}})j"
                                      : whole(*size));
      strides.push_back(whole(count({size + 1, shape.end()})));
    }
    return fmt::format(
        R"({{"dtype":{},"layout":7,"requires_grad":{},"sizes":[{}],"strides":[{}],"storage_offset":{{"as_int":0}}}})",
        static_cast<int>(type), trained, join(sizes, ","), join(strides, ","));
  }
  std::string tensor(const std::string& name, const Shape& shape, Type type) {
    tensors_.push_back(fmt::format(R"("{}":{})", name, meta(shape, type)));
    return fmt::format(R"({{"as_tensor":{{"name":"{}"}}}})", name);
  }
  std::string declare(const std::string& spec, const Shape& shape, Type type) {
    specs_.push_back("{" + spec + "}");
    return tensor(fmt::format("v{}", tensors_.size()), shape, type);
  }
  void store(const std::string& name, const std::string& record, const std::string& described,
             const std::string& bytes) {
    stored_.emplace("data/weights/" + record, bytes);
    config_.push_back(fmt::format(R"("{}":{{"path_name":"{}","use_pickle":false,"tensor_meta":{}}})", name,
                                  record, described));
  }

  std::vector<std::string> nodes_, tensors_, specs_, config_;
  Records stored_;
  int64_t drawn_ = 0;
};

/// A convolution, BatchNorm, a shortcut, ReLU, a view that channels-last would break, dropout and a head, on
/// pictures of 1 x 28 x 28.
inline Records exported_classifier(int64_t batch = Export::kBatch, bool training = true, double dropout = 0) {
  Export graph;
  const Export::Shape maps = {batch, 16, 7, 7};
  const auto conv = [&](const std::string& name, const std::string& x, int64_t in, int64_t stride) {
    return graph.call("aten.conv2d.default",
                      {{"input", x},
                       {"weight", graph.parameter(name + ".weight", {16, in, 3, 3})},
                       {"stride", Export::wholes({stride, stride})},
                       {"padding", Export::wholes({1, 1})}},
                      maps, name + ",Conv2d");
  };
  const std::string stem = conv("stem", graph.input("x", {batch, 1, 28, 28}), 1, 4);
  std::string x = conv("conv", stem, 16, 1);
  x = graph.batch_norm("bn", x, maps, training);
  x = graph.call("aten.add_.Tensor", {{"self", x}, {"other", stem}}, maps);
  x = graph.call("aten.relu_.default", {{"self", x}}, maps, "relu,ReLU");
  x = graph.call("aten.view.default", {{"self", x}, {"size", Export::wholes({-1, 784})}}, {batch, 784});
  x = graph.call("aten.dropout.default",
                 {{"input", x}, {"p", Export::real(dropout)}, {"train", Export::truth(training)}},
                 {batch, 784}, "drop,Dropout");
  return graph.records({graph.linear("head", x, 784, {batch, 10})});
}

enum class Mask { nothing, later_tokens, last_queries, by_input };

/// Attention over 16 tokens, with a mask that hides those, built as transformers builds it. With `copied_at`
/// its four heads have two keys, which are copied along that dimension: transformers does so along 2.
inline Records exported_attention(Mask hides, const std::string& library = "transformers",
                                  int64_t copied_at = 0) {
  Export graph;
  const Export::Shape heads = {Export::kBatch, 4, 16, 64};
  const std::string x = graph.linear("qkv", graph.input("x", heads), 64, heads);
  std::string keys = x;
  if (copied_at > 0) {
    Export::Shape shape = {Export::kBatch, 2, 16, 64};
    keys = graph.linear("kv", graph.input("context", shape), 64, shape);
    shape.insert(shape.begin() + copied_at, 1);
    keys = graph.call("aten.unsqueeze.default", {{"self", keys}, {"dim", Export::whole(copied_at)}}, shape);
    shape[copied_at] = 2;
    keys = graph.call("aten.expand.default", {{"self", keys}, {"size", Export::wholes(shape)}}, shape);
    keys = graph.call("aten.reshape.default", {{"self", keys}, {"shape", Export::wholes(heads)}}, heads);
  }
  const std::string places =
      graph.call("aten.arange.default",
                 {{"end", Export::whole(16)}, {"device", R"({"as_device":{"type":"cpu","index":null}})"}},
                 {16}, "", Export::kLong);
  const std::string rows = graph.call("aten.unsqueeze.default", {{"self", places}, {"dim", Export::whole(1)}},
                                      {16, 1}, "", Export::kLong);
  const auto test = [&](const char* op, const std::string& self, const std::string& other,
                        const Export::Shape& shape) {
    return graph.call(op, {{"self", self}, {"other", other}}, shape, "", Export::kBool);
  };
  std::string mask;
  if (hides == Mask::nothing) mask = test("aten.ge.Scalar", rows, Export::whole(0), {16, 1});
  if (hides == Mask::later_tokens) mask = test("aten.le.Tensor", places, rows, {16, 16});
  if (hides == Mask::last_queries) mask = test("aten.le.Scalar", rows, Export::whole(11), {16, 1});
  const Export::Shape scores = {Export::kBatch, 1, 16, 16};
  mask = hides == Mask::by_input
             ? test("aten.le.Scalar", graph.input("gaps", scores), Export::whole(1), scores)
             : graph.call("aten.expand.default", {{"self", mask}, {"size", Export::wholes({1, 1, 16, 16})}},
                          {1, 1, 16, 16}, "", Export::kBool);
  return graph.records({graph.call("aten.scaled_dot_product_attention.default",
                                   {{"query", x}, {"key", keys}, {"value", keys}, {"attn_mask", mask}}, heads,
                                   "attention," + library + ".Attention")});
}

/// Tokens and reals in, a block with LayerNorm, GELU and SwiGLU, a frozen layer, and a head that is tied to
/// the embedding. A second output has weights of its own. It makes a tensor on the device that it was
/// exported on.
inline Records exported_decoder() {
  Export graph;
  const Export::Shape states = {Export::kBatch, 5, 16};
  const std::string table = graph.parameter("words.weight", {23, 16});
  std::string x =
      graph.call("aten.embedding.default",
                 {{"weight", table}, {"indices", graph.input("tokens", {Export::kBatch, 5}, Export::kLong)}},
                 states, "words,Embedding");
  const std::string extra =
      graph.linear("frozen", graph.input("extra", {Export::kBatch, 5, 3}), 3, states, /*frozen=*/true);
  x = graph.call("aten.add.Tensor", {{"self", x}, {"other", extra}}, states);
  const std::string normal = graph.call("aten.layer_norm.default",
                                        {{"input", x},
                                         {"normalized_shape", Export::wholes({16})},
                                         {"weight", graph.parameter("norm.weight", {16})},
                                         {"bias", graph.parameter("norm.bias", {16})}},
                                        states, "norm,LayerNorm");
  const std::string gate =
      graph.call("aten.silu.default", {{"self", graph.linear("gate", normal, 16, states)}}, states);
  const std::string up =
      graph.call("aten.gelu.default", {{"self", graph.linear("up", normal, 16, states)}}, states);
  const std::string gated = graph.call("aten.mul.Tensor", {{"self", gate}, {"other", up}}, states);
  x = graph.call("aten.add.Tensor", {{"self", x}, {"other", gated}}, states);
  const std::string ones = graph.call("aten.ones.default",
                                      {{"size", Export::wholes({16})},
                                       {"dtype", R"({"as_scalar_type":7})"},
                                       {"device", R"({"as_device":{"type":"cuda","index":3}})"}},
                                      {16});
  x = graph.call("aten.sub.Tensor", {{"self", x}, {"other", ones}}, states);
  const std::string head = graph.parameter("head.weight", {23, 16}, /*frozen=*/false, "words.weight");
  return graph.records({graph.call("aten.linear.default", {{"input", x}, {"weight", head}},
                                   {Export::kBatch, 5, 23}, "head,Linear"),
                        graph.linear("value", x, 16, {Export::kBatch, 5, 1})});
}

}  // namespace bench
