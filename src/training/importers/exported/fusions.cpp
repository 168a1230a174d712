// Products, dropout, the loss and the LSTM, and all fusions together.
#include "backends/cpu/kernels/kernels.h"
#include "matcher.h"

namespace bench::exported {
namespace {

class LayerMatcher : public Matcher {
 public:
  using Matcher::Matcher;

 private:
  void match(const Node* node) override {
    const std::string& name = node->name;
    if (name == "linear") match_linear(node), match_mlp(node);
    if (name == "matmul" || name == "mm" || name == "bmm" || name == "addmm") match_product(node);
    if (name == "dropout") match_dropout(node);
    if (name == "cross_entropy_loss") match_loss(node);
    if (name == "lstm") match_lstm(node);
  }

  /// The ops keep both factors for the backward pass, and LibTorch only those that a gradient needs.
  void match_linear(const Node* linear) {
    if (!gives_one(*linear) || rank(linear->inputs[0]) < 1 || rank(linear->inputs[1]) != 2 ||
        flow_.loses_an_input(*linear))
      return;
    const bool has_own_weights = has_weights(linear, 2);  // and not, say, slices of some
    const auto input = [=](const FusedCall& call, size_t index) {
      return call.frame.tensor_of(linear->inputs[index]);
    };
    const auto takes = [=](const FusedCall& call) {
      return has_own_weights || call.compute.target().host_kernels;
    };
    const auto attempt = [=](const Node* last, const auto* op) {
      return [=](const FusedCall& call) {
        return takes(call) && run_for(last, call, *op, input(call, 0), input(call, 1), input(call, 2));
      };
    };
    add({linear}, attempt(linear, &ops::linear));
    if (const Node* relu = after(linear, "relu")) add({linear, relu}, attempt(relu, &ops::linear_relu));
    if (const Node* gelu = after(linear, "gelu"); gelu != nullptr && gelu->inputs[1].constant.isString()) {
      const bool by_tanh = gelu->inputs[1].constant.toStringRef() == "tanh";
      add({linear, gelu}, [=](const FusedCall& call) {
        return takes(call) && run_for(gelu, call, ops::linear_gelu, input(call, 0),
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

  void match_product(const Node* product) {
    const size_t first = product->name == "addmm" ? 1 : 0;
    if (!gives_one(*product) || flow_.loses_an_input(*product) || product->input("out_dtype") != nullptr ||
        (first == 1 && !(equals(product->input("alpha"), 1) && equals(product->input("beta"), 1))))
      return;
    add({product}, [=](const FusedCall& call) {
      const auto input = [&](size_t index) { return call.frame.tensor_of(product->inputs[index]); };
      return run_for(product, call, ops::matmul, input(first), input(first + 1),
                     first == 1 ? input(0) : Tensor());
    });
  }

  void match_dropout(const Node* dropout) {
    add({dropout}, [=](const FusedCall& call) {
      const Frame& frame = call.frame;
      const double rate = frame.value_of(*dropout->input("p")).toDouble();
      return rate > 0 && frame.value_of(*dropout->input("train")).toBool() &&
             run_for(dropout, call, ops::drop_out, frame.tensor_of(dropout->inputs[0]), rate);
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

  std::set<const Node*> in_mlp_;
};

}  // namespace

/// With AMX the large products are LibTorch's, and widening each result would cost more than fusing saves.
bool keeps_exported_types(const ops::Selection& compute) {
  return compute.target().host_kernels && compute.target().autocast == torch::kBFloat16 &&
         compute.offers_any() && kernels::bf16_unit() != kernels::Bf16Unit::tiles;
}

std::vector<Fusion> find_fusions(const Program& program, const Flow& flow) {
  std::vector<Fusion> fusions;
  LayerMatcher(program, flow, fusions).match_all();
  match_pictures(program, flow, fusions);
  match_transformers(program, flow, fusions);
  std::ranges::stable_sort(fusions, {},
                           [](const Fusion& one) { return std::pair(one.nodes[0], -std::ssize(one.nodes)); });
  return fusions;
}

}  // namespace bench::exported
