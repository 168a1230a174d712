// Norms with their residual sums, gates and attention.
#include "matcher.h"

namespace bench::exported {
namespace {

class TransformerMatcher : public Matcher {
 public:
  using Matcher::Matcher;

 private:
  void match(const Node* node) override {
    if (node->name == "add") match_norm(node, result_of(*node));
    if (node->name == "layer_norm" || node->name == "rms_norm" || node->name == "pow") match_lone_norm(node);
    if (node->name == "silu") match_swiglu(node);
    if (node->name == "scaled_dot_product_attention") match_attention(node);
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
      if (!for_products && call.compute.target().autocast && !call.compute.target().host_kernels)
        return false;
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

  void match_attention(const Node* attention) {
    if (!gives_one(*attention) || !std::all_of(attention->inputs.begin(), attention->inputs.begin() + 3,
                                               [&](const Argument& one) { return rank(one) == 4; }))
      return;
    const bool is_changed = flow_.is_changed(result_of(*attention));  // the ops keep their result
    add({attention}, [=](const FusedCall& call) {
      const auto offers = [&](const void* op) {
        return !is_changed && may_fuse(call) && call.compute.offers(op);
      };
      const Frame& frame = call.frame;
      const auto value = [&](const char* name) { return frame.value_of(*attention->input(name)); };
      Tensor queries = value("query").toTensor();
      const Tensor keys = value("key").toTensor();
      const Tensor values = value("value").toTensor();
      const c10::IValue scale = value("scale");
      if (!scale.isNone() && std::abs(scale.toDouble() * std::sqrt(queries.size(3)) - 1) >= 1e-7) {
        if (!offers(&ops::attention)) return false;
        queries = queries * (scale.toDouble() * std::sqrt(queries.size(3)));  // the ops have the usual scale
      }
      const bool causal = value("is_causal").toBool();
      const double dropout = value("dropout_p").toDouble();
      if (Tensor mask = frame.tensor_of(*attention->input("attn_mask")); mask.defined()) {
        if (causal || !offers(&ops::masked_attention)) return false;
        if (mask.scalar_type() == torch::kBool) mask = torch::where(mask, 0.0, -INFINITY);
        return run_for(attention, call, ops::masked_attention, queries, keys, values, mask, dropout);
      }
      if (!is_changed && run_for(attention, call, ops::attention, queries, keys, values, causal, dropout))
        return true;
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
};

}  // namespace

void match_transformers(const Program& program, const Flow& flow, std::vector<Fusion>& fusions) {
  TransformerMatcher(program, flow, fusions).match_all();
}

}  // namespace bench::exported
