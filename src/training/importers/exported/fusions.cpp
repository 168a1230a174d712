#include "fusions.h"

#include "bench/base/ranges.h"
#include "bench/ops/ops.h"
#include "ops/torch_settings.h"

namespace bench::exported {
namespace {

using Nodes = std::vector<const Node*>;

/// The implementations were written for float32 networks, with or without autocast.
template <class Input>
bool is_plain(const Input& input, bool autocast) {
  if constexpr (std::same_as<Input, Tensor>) {
    if (!input.defined() || input.scalar_type() == torch::kLong) return true;
    return input.numel() > 0 && (input.scalar_type() == torch::kFloat ||
                                 (autocast && c10::isReducedFloatingType(input.scalar_type())));
  } else if constexpr (std::same_as<Input, ops::Tensors>) {
    return std::ranges::all_of(input, [&](const Tensor& one) { return is_plain(one, autocast); });
  } else {
    return true;
  }
}

/// Hands `keep` the op's result, if it has an implementation for these inputs.
template <class Output, class... Inputs>
bool run_op(const FusedCall& call, const auto& keep, const ops::Op<Output(Inputs...)>& op,
            const std::type_identity_t<Inputs>&... inputs) {
  const auto autocast = autocast_type(call.frame.device.type());
  // The CPU's would give float32 where the graph's other operators may count on bf16.
  if (autocast && call.compute.target().host_kernels) return false;
  if (autocast != call.compute.target().autocast || !(is_plain(inputs, autocast.has_value()) && ...))
    return false;
  const auto run = call.compute.find(op, inputs...);
  if (run == nullptr) return false;
  call.begin();
  keep(run(inputs...));
  return true;
}

Slot result_of(const Node& node) { return node.outputs[0].slot; }

/// The same, for a result that stands for that node's.
template <class Op, class... Inputs>
bool run_for(const Node* last, const FusedCall& call, const Op& op, const Inputs&... inputs) {
  return run_op(call, [&](const Tensor& y) { call.frame.values[result_of(*last)] = y; }, op, inputs...);
}

bool equals(const Argument* argument, double value) {
  return argument != nullptr && argument->kind == Argument::Kind::constant && argument->constant.isScalar() &&
         !argument->constant.isComplexDouble() && argument->constant.toScalar().toDouble() == value;
}

/// Of a constant that was wrapped as a tensor.
std::optional<double> wrapped_number(const Argument& argument) {
  const bool real = argument.constant.isTensor() && !argument.constant.toTensor().is_complex();
  return real ? std::optional(argument.constant.toTensor().item<double>()) : std::nullopt;
}

/// The one value that a list of sizes has throughout.
std::optional<int64_t> uniform(const Argument* argument) {
  if (argument == nullptr || !argument->constant.isIntList()) return std::nullopt;
  const std::vector<int64_t> sizes = argument->constant.toIntVector();
  return !sizes.empty() && std::ranges::count(sizes, sizes[0]) == std::ssize(sizes) ? std::optional(sizes[0])
                                                                                    : std::nullopt;
}

/// Of a max-pool, whose stride is its size unless it is given.
bool has_window(const Node& pool, int64_t size, int64_t stride, int64_t padding) {
  const c10::IValue& strides = pool.input("stride")->constant;
  return uniform(pool.input("kernel_size")) == size && uniform(pool.input("padding")) == padding &&
         uniform(pool.input("dilation")) == 1 && equals(pool.input("ceil_mode"), 0) && strides.isIntList() &&
         (strides.toListRef().empty() ? size : uniform(pool.input("stride"))) == stride;
}

/// The CPU's 3 x 3 convolution transforms its weights at every step, and works in tiles of 4 x 4. On fewer
/// pixels than this, LibTorch's is faster.
bool is_too_small_for_tiles(const Tensor& x, const Tensor& weight) {
  return weight.size(2) == 3 &&
         (std::min(x.size(2), x.size(3)) < 4 || x.size(0) * x.size(2) * x.size(3) < 2 * x.size(1));
}

class Matcher {
 public:
  Matcher(const Program& program, const Flow& flow) : program_(program), flow_(flow) {
    for (const Weight& weight : program.weights) weights_.insert(weight.slot);
  }

  std::vector<Fusion> find() {
    for (const Node& node : program_.nodes) {
      if (!node.op || node.outputs.empty() || node.outputs[0].kind != Argument::Kind::slot) continue;
      const size_t first = fusions_.size();
      if (node.name == "conv2d") match_convolution(&node);
      if (node.name == "max_pool2d") match_max_pool(&node);
      if (node.name == "linear") match_linear(&node), match_mlp(&node);
      if (node.name == "add_") match_batch_norm(&node);
      if (node.name == "add") match_norm(&node, result_of(node));
      if (node.name == "layer_norm" || node.name == "rms_norm" || node.name == "pow") match_lone_norm(&node);
      if (node.name == "silu") match_swiglu(&node);
      if (node.name == "scaled_dot_product_attention") match_attention(&node);
      if (node.name == "cross_entropy_loss") match_loss(&node);
      if (node.name == "lstm") match_lstm(&node);
      std::stable_sort(fusions_.begin() + static_cast<std::ptrdiff_t>(first), fusions_.end(),
                       [](const Fusion& a, const Fusion& b) { return a.nodes.size() > b.nodes.size(); });
    }
    return std::move(fusions_);
  }

 private:
  void add(const Nodes& nodes, std::function<bool(const FusedCall&)> attempt) {
    if (std::ranges::any_of(nodes, [&](const Node* node) { return node->region != nodes[0]->region; }))
      return;
    std::vector<size_t> numbers =
        mapped(nodes, [&](const Node* node) -> size_t { return node - program_.nodes.data(); });
    std::ranges::sort(numbers);
    fusions_.push_back({numbers, std::move(attempt)});
  }

  /// The operator of that name that alone uses the node's result, or null.
  const Node* after(const Node* node, std::string_view name) const {
    if (node == nullptr || flow_.is_result(result_of(*node)) || flow_.users(result_of(*node)).size() != 1)
      return nullptr;
    const Node& user = program_.nodes[flow_.users(result_of(*node))[0]];
    return user.is(name) && gives_one(user) ? &user : nullptr;
  }
  static bool gives_one(const Node& node) {
    return node.outputs.size() == 1 && node.outputs[0].kind == Argument::Kind::slot &&
           node.input("out") == nullptr;
  }
  /// Of an add or a mul of the node's result and another tensor, that one.
  const Argument* partner(const Node* node, const Node* user) const {
    if (user == nullptr || (user->input("alpha") != nullptr && !equals(user->input("alpha"), 1)))
      return nullptr;
    const bool first = user->inputs[0].is_slot(result_of(*node));
    if (!first && user->name.ends_with('_')) return nullptr;  // it changes the other
    const Argument& other = user->inputs[first ? 1 : 0];
    return rank(other) > 0 ? &other : nullptr;
  }
  bool is_weight(const Argument* argument, bool optional = false) const {
    if (argument == nullptr) return false;
    return argument->kind == Argument::Kind::slot ? weights_.contains(argument->slot)
                                                  : optional && argument->constant.isNone();
  }
  int64_t rank(const Argument& argument) const {
    const bool is_tensor = argument.kind == Argument::Kind::slot && program_.tensors[argument.slot];
    return is_tensor ? std::ssize(program_.tensors[argument.slot]->sizes) : -1;
  }
  /// Any bias has one value for each of the weight's rows, where LibTorch would broadcast others.
  bool has_weights(const Node* node, int64_t weight_rank) const {
    const Argument* weight = node->input("weight");
    const Argument* bias = node->input("bias");
    if (!is_weight(weight) || rank(*weight) != weight_rank || !is_weight(bias, /*optional=*/true))
      return false;
    const auto rows = [&](const Argument* one) { return program_.tensors[one->slot]->sizes[0].example; };
    return (rank(*bias) < 0 || (rank(*bias) == 1 && rows(bias) == rows(weight))) && gives_one(*node) &&
           rank(node->inputs[0]) > 0;
  }

  void match_convolution(const Node* conv) {
    const auto stride = uniform(conv->input("stride"));
    const auto padding = uniform(conv->input("padding"));
    if (!has_weights(conv, 4) || rank(conv->inputs[0]) != 4 || !stride || !padding ||
        uniform(conv->input("dilation")) != 1 || !equals(conv->input("groups"), 1))
      return;
    const auto attempt = [=](const Node* last, const auto* op) {
      return [=](const FusedCall& call) {
        const Frame& frame = call.frame;
        return run_for(last, call, *op, frame.tensor_of(conv->inputs[0]), frame.tensor_of(conv->inputs[1]),
                       frame.tensor_of(conv->inputs[2]), *stride, *padding);
      };
    };
    // A GPU leaves the weight's gradient in 16 bits, to which autograd would add another operator's.
    const bool is_shared = std::ranges::any_of(flow_.users(conv->inputs[1].slot), [&](size_t user) {
      return program_.nodes[user].name != conv->name;
    });
    add({conv}, [=](const FusedCall& call) {
      if (is_shared && call.compute.target().gpu_kernels) return false;
      const bool small =
          call.compute.target().host_kernels && is_too_small_for_tiles(call.frame.tensor_of(conv->inputs[0]),
                                                                       call.frame.tensor_of(conv->inputs[1]));
      return !small && attempt(conv, &ops::conv2d)(call);
    });
    const Node* relu = after(conv, "relu");
    const Node* pool = after(relu, "max_pool2d");
    // The op keeps its result for the backward pass.
    if (pool != nullptr && !flow_.is_changed(result_of(*pool)) && has_window(*pool, 2, 2, 0))
      add({conv, relu, pool}, attempt(pool, &ops::conv_relu_pool));
  }

  void match_max_pool(const Node* pool) {
    if (!gives_one(*pool) || !has_window(*pool, 3, 2, 1)) return;
    add({pool}, [=](const FusedCall& call) {
      return run_for(pool, call, ops::max_pool_3x3, call.frame.tensor_of(pool->inputs[0]));
    });
  }

  void match_linear(const Node* linear) {
    if (!has_weights(linear, 2)) return;
    const auto input = [=](const FusedCall& call, size_t index) {
      return call.frame.tensor_of(linear->inputs[index]);
    };
    const auto attempt = [=](const Node* last, const auto* op) {
      return [=](const FusedCall& call) {
        return run_for(last, call, *op, input(call, 0), input(call, 1), input(call, 2));
      };
    };
    add({linear}, attempt(linear, &ops::linear));
    if (const Node* relu = after(linear, "relu")) add({linear, relu}, attempt(relu, &ops::linear_relu));
    if (const Node* gelu = after(linear, "gelu"); gelu != nullptr && gelu->inputs[1].constant.isString()) {
      const bool by_tanh = gelu->inputs[1].constant.toStringRef() == "tanh";
      add({linear, gelu}, [=](const FusedCall& call) {
        return run_for(gelu, call, ops::linear_gelu, input(call, 0),
                       ops::LinearParts{input(call, 1), input(call, 2)}, by_tanh);
      });
    }
  }

  /// Narrow layers without biases, with one kind of activation between them.
  void match_mlp(const Node* first) {
    static constexpr int64_t kWidest = 128;
    constexpr size_t kMostLayers = 32;
    const auto fits = [&](const Node* layer) {
      return layer != nullptr && has_weights(layer, 2) && rank(layer->inputs[0]) == 2 &&
             rank(layer->inputs[2]) < 0 &&
             std::ranges::all_of(
                 program_.tensors[layer->inputs[1].slot]->sizes,
                 [](const Size& size) { return size.example <= kWidest; });
    };
    if (!fits(first) || in_mlp_.contains(first)) return;
    for (const auto& [name, kind] : {std::pair("relu", ops::Activation::relu),
                                     {"sigmoid", ops::Activation::sigmoid},
                                     {"tanh", ops::Activation::tanh}}) {
      Nodes nodes = {first};
      Nodes layers = {first};
      while (layers.size() < kMostLayers && fits(after(after(nodes.back(), name), "linear"))) {
        nodes.push_back(after(nodes.back(), name));
        nodes.push_back(layers.emplace_back(after(nodes.back(), "linear")));
      }
      if (layers.size() == 1) continue;
      in_mlp_.insert(layers.begin(), layers.end());
      add(nodes, [=, activation = kind](const FusedCall& call) {
        const auto weights =
            mapped(layers, [&](const Node* layer) { return call.frame.tensor_of(layer->inputs[1]); });
        return run_for(layers.back(), call, ops::mlp, call.frame.tensor_of(first->inputs[0]), weights,
                       activation);
      });
    }
  }

  /// A training BatchNorm2d counts its batch first.
  void match_batch_norm(const Node* count) {
    const Node* norm = count + 1;
    if (count == &program_.nodes.back() || norm->name != "batch_norm" || !is_weight(&count->inputs[0]) ||
        wrapped_number(count->inputs[1]) != 1.0 || !flow_.users(result_of(*count)).empty() ||
        !has_weights(norm, 1) || rank(norm->inputs[0]) != 4 ||
        !std::all_of(&norm->inputs[1], &norm->inputs[5],
                     [&](const Argument& one) { return is_weight(&one); }) ||
        norm->input("training")->kind != Argument::Kind::training ||
        !norm->input("momentum")->constant.isDouble() || !norm->input("eps")->constant.isDouble())
      return;
    const auto attempt = [=](const Node* last, const Argument* shortcut) {
      return [=](const FusedCall& call) {
        const Frame& frame = call.frame;
        ops::Tensors state;
        for (const Argument& one : std::span(norm->inputs).subspan(1, 4))
          state.push_back(frame.tensor_of(one));
        state.push_back(frame.tensor_of(count->inputs[0]));
        const ops::NormOptions options{frame.training, norm->input("momentum")->constant.toDouble(),
                                       norm->input("eps")->constant.toDouble(), last != norm};
        return run_for(last, call, ops::batch_norm, frame.tensor_of(norm->inputs[0]), state,
                       shortcut != nullptr ? frame.tensor_of(*shortcut) : Tensor(), options);
      };
    };
    add({count, norm}, attempt(norm, nullptr));
    if (const Node* relu = after(norm, "relu")) add({count, norm, relu}, attempt(relu, nullptr));
    const Node* sum = after(norm, "add");
    if (const Argument* shortcut = partner(norm, sum); shortcut != nullptr && after(sum, "relu") != nullptr)
      add({count, norm, sum, after(sum, "relu")}, attempt(after(sum, "relu"), shortcut));
  }

  struct Norm {
    Nodes nodes;
    const Argument* weight;
    const Argument* bias;  // null for RMSNorm
    double epsilon;
  };

  bool is_cast_to_float(const Node* node) const {
    return node != nullptr && node->name == "to" && gives_one(*node) && node->input("dtype") != nullptr &&
           node->input("dtype")->constant == c10::IValue(torch::kFloat);
  }

  /// LayerNorm or RMSNorm over the last dimension, or RMSNorm written out as transformers has it.
  std::optional<Norm> norm_from(const Node* head) const {
    if (!gives_one(*head) || head->inputs.empty() || rank(head->inputs[0]) < 1) return std::nullopt;
    if (head->name == "layer_norm" || head->name == "rms_norm") {
      const Argument* bias = head->input("bias");
      const c10::IValue& epsilon = head->input("eps")->constant;
      const bool usual = is_weight(head->input("weight")) && rank(*head->input("weight")) == 1 &&
                         (bias == nullptr || is_weight(bias)) && epsilon.isDouble();
      return usual ? std::optional(Norm{{head}, head->input("weight"), bias, epsilon.toDouble()})
                   : std::nullopt;
    }
    if (head->name != "pow" || !equals(head->input("exponent"), 2)) return std::nullopt;
    const Node* mean = after(head, "mean");
    const Node* raised = after(mean, "add");
    const Node* root = after(raised, "rsqrt");
    const Node* scaled = after(root, "mul");
    const Argument* x = scaled != nullptr ? partner(root, scaled) : nullptr;
    if (x == nullptr || !x->is_slot(head->inputs[0].slot) || uniform(mean->input("dim")) != -1 ||
        !equals(mean->input("keepdim"), 1) || !wrapped_number(raised->inputs[1]) ||
        !equals(raised->input("alpha"), 1))
      return std::nullopt;
    Nodes nodes = {head, mean, raised, root, scaled};
    if (is_cast_to_float(after(scaled, "to"))) nodes.push_back(after(scaled, "to"));
    const Node* weighted = after(nodes.back(), "mul");
    const Argument* weight = partner(nodes.back(), weighted);
    if (!is_weight(weight) || rank(*weight) != 1) return std::nullopt;
    nodes.push_back(weighted);
    return Norm{nodes, weight, nullptr, *wrapped_number(raised->inputs[1])};
  }

  /// `before` give the norm its input: the sum of x and the branch.
  void add_norm(Nodes before, const Norm& norm, const Argument* x, const Argument* branch) {
    const Slot y = result_of(*norm.nodes.back());
    const bool for_products = !flow_.is_result(y) && std::ranges::all_of(flow_.users(y), [&](size_t user) {
      return program_.nodes[user].name == "linear";
    });
    const std::vector<Slot> sums = mapped(before, [](const Node* node) { return result_of(*node); });
    before.insert(before.end(), norm.nodes.begin(), norm.nodes.end());
    add(before, [=](const FusedCall& call) {
      Frame& frame = call.frame;
      if (!for_products && call.compute.target().autocast) return false;
      Tensor stream = frame.tensor_of(*x);
      Tensor added = branch != nullptr ? frame.tensor_of(*branch) : Tensor();
      if (added.defined() && stream.scalar_type() != torch::kFloat) std::swap(stream, added);
      const auto keep = [&](const ops::Tensors& results) {
        for (const Slot sum : sums) frame.values[sum] = results[0];
        frame.values[y] = results[1];
      };
      return run_op(call, keep, ops::add_norm, stream, added, Tensor(), frame.tensor_of(*norm.weight),
                    norm.bias != nullptr ? frame.tensor_of(*norm.bias) : Tensor(), norm.epsilon);
    });
  }

  void match_lone_norm(const Node* head) {
    if (const auto norm = norm_from(head)) add_norm({}, *norm, head->inputs.data(), nullptr);
  }

  void match_norm(const Node* sum, Slot slot) {
    if (!gives_one(*sum) || !equals(sum->input("alpha"), 1) || rank(sum->inputs[0]) < 1 ||
        rank(sum->inputs[1]) < 1)
      return;
    Nodes before = {sum};
    if (is_cast_to_float(after(sum, "to"))) slot = result_of(*before.emplace_back(after(sum, "to")));
    if (flow_.users(slot).empty()) return;
    const Node* head = &program_.nodes[flow_.users(slot)[0]];
    if (const auto norm = norm_from(head); norm && head->inputs[0].is_slot(slot))
      add_norm(before, *norm, sum->inputs.data(), &sum->inputs[1]);
  }

  void match_swiglu(const Node* silu) {
    const Node* product = after(silu, "mul");
    const Argument* up = partner(silu, product);
    if (up == nullptr || rank(silu->inputs[0]) < 1) return;
    add({silu, product}, [=](const FusedCall& call) {
      return run_for(product, call, ops::swiglu, call.frame.tensor_of(silu->inputs[0]),
                     call.frame.tensor_of(*up));
    });
  }

  /// Without a mask, and at the usual scale.
  void match_attention(const Node* attention) {
    if (!gives_one(*attention) || !attention->input("attn_mask")->constant.isNone() ||
        rank(*attention->input("attn_mask")) >= 0 ||
        !std::all_of(attention->inputs.begin(), attention->inputs.begin() + 3,
                     [&](const Argument& one) { return rank(one) == 4; }))
      return;
    add({attention}, [=](const FusedCall& call) {
      const Frame& frame = call.frame;
      const auto value = [&](const char* name) { return frame.value_of(*attention->input(name)); };
      const Tensor queries = value("query").toTensor();
      const Tensor keys = value("key").toTensor();
      const Tensor values = value("value").toTensor();
      const c10::IValue scale = value("scale");
      if (!scale.isNone() && std::abs(scale.toDouble() * std::sqrt(queries.size(3)) - 1) >= 1e-7)
        return false;
      const bool causal = value("is_causal").toBool();
      const double dropout = value("dropout_p").toDouble();
      if (run_for(attention, call, ops::attention, queries, keys, values, causal, dropout)) return true;
      if (!value("enable_gqa").toBool() || keys.size(1) != values.size(1)) return false;
      // The reference avoids LibTorch's slow backend for shared keys, if it sees the types that will be used.
      const auto type = autocast_type(frame.device.type());
      const auto cast = [&](const Tensor& x) {
        return type && x.dtype() != torch::kDouble ? x.to(*type) : x;
      };
      call.begin();
      call.frame.values[result_of(*attention)] =
          ops::attention.reference(cast(queries), cast(keys), cast(values), causal, dropout);
      return true;
    });
  }

  void match_loss(const Node* loss) {
    constexpr int64_t kIgnored = -100;
    if (rank(loss->inputs[0]) != 2 || rank(loss->inputs[1]) != 1 || rank(*loss->input("weight")) >= 0 ||
        !equals(loss->input("ignore_index"), kIgnored) ||
        !equals(loss->input("reduction"), at::Reduction::Mean) || !equals(loss->input("label_smoothing"), 0))
      return;
    add({loss}, [=](const FusedCall& call) {
      const Tensor targets = call.frame.tensor_of(loss->inputs[1]);
      const auto keep = [&](const Tensor& sum) {
        call.frame.values[result_of(*loss)] = sum / targets.ne(kIgnored).sum();
      };
      return targets.scalar_type() == torch::kLong &&
             run_op(call, keep, ops::cross_entropy, call.frame.tensor_of(loss->inputs[0]), targets);
    });
  }

  /// The op gives its states no gradient, so they must start without one and end unused.
  void match_lstm(const Node* lstm) {
    const auto is_unused = [&](const Argument& state) {
      return state.kind != Argument::Kind::slot ||
             (flow_.users(state.slot).empty() && !flow_.is_result(state.slot));
    };
    const std::vector<Argument>& weights = lstm->input("params")->items;
    if (lstm->input("batch_first") == nullptr || rank(lstm->inputs[0]) != 3 ||
        !equals(lstm->input("has_biases"), 1) || !equals(lstm->input("bidirectional"), 0) ||
        !equals(lstm->input("num_layers"), static_cast<double>(weights.size()) / 4) ||
        !std::all_of(lstm->outputs.begin() + 1, lstm->outputs.end(), is_unused) ||
        !std::ranges::all_of(weights, [&](const Argument& weight) { return is_weight(&weight); }))
      return;
    add({lstm}, [=](const FusedCall& call) {
      Frame& frame = call.frame;
      const auto tensors = [&](const char* name) {
        return frame.value_of(*lstm->input(name)).toTensorVector();
      };
      const ops::Tensors state = mapped(tensors("hx"), [](const Tensor& one) { return one.contiguous(); });
      if (std::ranges::any_of(state, &Tensor::requires_grad)) return false;
      const auto time_major = [&](const Tensor& x) {
        return equals(lstm->input("batch_first"), 1) ? x.transpose(0, 1) : x;
      };
      return run_op(
          call, [&](const ops::Tensors& results) { frame.values[result_of(*lstm)] = time_major(results[0]); },
          ops::lstm, time_major(frame.tensor_of(lstm->inputs[0])), state, tensors("params"),
          frame.value_of(*lstm->input("dropout")).toDouble(), frame.training);
    });
  }

  const Program& program_;
  const Flow& flow_;
  std::set<Slot> weights_;
  std::set<const Node*> in_mlp_;
  std::vector<Fusion> fusions_;
};

}  // namespace

std::vector<Fusion> find_fusions(const Program& program, const Flow& flow) {
  return Matcher(program, flow).find();
}

}  // namespace bench::exported
