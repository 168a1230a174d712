// GPT-2 (Radford et al. 2019), and Llama (Touvron et al. 2023) with its relatives, under the names of their
// published weights.
#include <numbers>

#include "description.h"
#include "ops/torch_settings.h"

namespace bench::transformer::decoder {
namespace {

using Shape = Linear::Unfilled;
using torch::nn::Module;

/// What every block is told of the window's positions.
struct Context {
  Tensor turns;  // RoPE's cosines and sines, each tokens x size
  Tensor mask;   // where a sliding window is shorter than this one
};

namespace gpt2 {

struct SelfAttention : Module {
  SelfAttention(int64_t /*layer*/, const Description& shape) : d(shape) {}

  Tensor forward(const Tensor& x, const Context& /*context*/) const {
    return dropout(c_proj(attend_packed(x, c_attn, attention, d.head_size)));
  }

  Description d;
  Layer<Linear> c_attn{*this, "c_attn", Shape{d.width, 3 * d.width, true}};
  Layer<Attention> attention{*this, "attention", /*looks_back_only=*/true, d.dropout};
  Layer<Linear> c_proj{*this, "c_proj", Shape{d.width, d.width, true}};
  Layer<Dropout> dropout{*this, "dropout", d.dropout};
};

struct MLP : Module {
  explicit MLP(const Description& shape) : d(shape) {}

  Tensor forward(const Tensor& x) const { return dropout(c_proj(chain(x, c_fc, gelu))); }

  Description d;
  Layer<Dropout> dropout{*this, "dropout", d.dropout};
  Layer<Linear> c_fc{*this, "c_fc", Shape{d.width, d.inner, true}};
  Layer<GELU> gelu{*this, "gelu", /*approximate=*/true};
  Layer<Linear> c_proj{*this, "c_proj", Shape{d.inner, d.width, true}};
};

struct Parts {
  using Mixer = SelfAttention;
  using Feedforward = MLP;
  static constexpr const char *kWords = "wte", *kBlocks = "h", *kFirstNorm = "ln_1", *kMixer = "attn",
                              *kSecondNorm = "ln_2", *kLastNorm = "ln_f";
};

}  // namespace gpt2

namespace rotary {

struct RoPE : Module, ops::UsesOps {
  Tensor forward(const Tensor& x, const Tensor& turns) const {
    return compute(ops::rope, x, turns[0], turns[1]);
  }
};

struct SwiGLU : Module, ops::UsesOps {
  Tensor forward(const Tensor& gate, const Tensor& up) const { return compute(ops::swiglu, gate, up); }
};

/// A projection to heads, which Qwen3 normalises one by one, and their rotation.
struct TurnedHeads {
  TurnedHeads(Module& parent, const std::string& name, const Description& d, int64_t heads)
      : size(d.head_size),
        projection(parent, name + "_proj",
                   Shape{d.width, heads * size, d.family.biased_qkv || d.biased_attention}),
        norm(d.family.normed_qk
                 ? std::optional(Layer<AddNorm>(parent, name + "_norm", size, d.epsilon, /*biased=*/false))
                 : std::nullopt),
        rope(parent, name + "_rope") {}

  Tensor operator()(const Tensor& x, const Tensor& turns) const {
    Tensor heads = projection(x).unflatten(2, {-1, size});
    if (Tensor no_stream; norm) heads = (*norm)(heads.to((*norm)->weight.dtype()), &no_stream);
    return rope(heads.transpose(1, 2), turns);
  }

  int64_t size;
  Layer<Linear> projection;
  std::optional<Layer<AddNorm>> norm;
  Layer<RoPE> rope;
};

struct SelfAttention : Module {
  SelfAttention(int64_t layer, const Description& shape) : d(shape), slides(layer >= d.full_layers) {}

  Tensor forward(const Tensor& x, const Context& context) const {
    ops::Tensors heads = fused_heads(x, context.turns);
    if (heads.empty())
      heads = {q(x, context.turns), k(x, context.turns), split_heads(v_proj(x), d.head_size)};
    return o_proj(attention(heads[0], heads[1], heads[2], slides ? context.mask : Tensor()));
  }

  /// None unless the tuned engine makes all three at once.
  ops::Tensors fused_heads(const Tensor& x, const Tensor& turns) const {
    if (!v_proj->compute.offers(&ops::linear_heads)) return {};
    ops::Layers layers;
    for (const Linear* projection : {q.projection.get(), k.projection.get(), v_proj.get()}) {
      const auto own = projection->operands();
      if (!own) return {};
      layers.push_back(*own);
    }
    std::vector<const Module*> modules;
    for (const auto& child : children()) {
      if (modules.empty() || modules.back() != v_proj.get()) modules.push_back(child.get());
    }
    const ops::Tensors norms =
        q.norm && k.norm ? ops::Tensors{(*q.norm)->weight, (*k.norm)->weight} : ops::Tensors();
    return fused_outputs(modules, *v_proj, ops::linear_heads, x, layers, d.head_size, norms, d.epsilon,
                         turns.unbind());
  }

  Description d;
  bool slides;
  TurnedHeads q{*this, "q", d, d.heads};
  TurnedHeads k{*this, "k", d, d.key_heads};
  Layer<Linear> v_proj{*this, "v_proj",
                       Shape{d.width, d.key_heads* d.head_size, k.projection->options.bias()}};
  Layer<Attention> attention{*this, "attention", /*looks_back_only=*/true, d.dropout};
  Layer<Linear> o_proj{*this, "o_proj", Shape{d.heads * d.head_size, d.width, d.biased_attention}};
};

struct MLP : Module {
  explicit MLP(const Description& shape) : d(shape) {}

  Tensor forward(const Tensor& x) const {
    const auto gate = gate_proj->operands();
    const auto up = up_proj->operands();
    const Tensor y = gate && up ? fused({gate_proj.get(), up_proj.get(), swiglu.get()}, *swiglu,
                                        ops::linear_swiglu, x, *gate, *up)
                                : Tensor();
    if (y.defined()) return down_proj(y);
    const Tensor gated = gate_proj(x);
    return down_proj(swiglu(gated, up_proj(x)));
  }

  Description d;
  Layer<Linear> gate_proj{*this, "gate_proj", Shape{d.width, d.inner, d.biased_mlp}};
  Layer<Linear> up_proj{*this, "up_proj", Shape{d.width, d.inner, d.biased_mlp}};
  Layer<SwiGLU> swiglu{*this, "swiglu"};
  Layer<Linear> down_proj{*this, "down_proj", Shape{d.inner, d.width, d.biased_mlp}};
};

struct Parts {
  using Mixer = SelfAttention;
  using Feedforward = MLP;
  static constexpr const char *kWords = "embed_tokens", *kBlocks = "layers", *kFirstNorm = "input_layernorm",
                              *kMixer = "self_attn", *kSecondNorm = "post_attention_layernorm",
                              *kLastNorm = "norm";
};

Tensor turns_for(const Description& d) {
  Tensor rates = torch::pow(d.base, torch::arange(0, d.head_size, 2, torch::kDouble) / -d.head_size);
  if (const auto& scaling = d.scaling) {
    const Tensor waves = rates * scaling->first_context / (2 * std::numbers::pi);
    const Tensor kept =
        ((waves - scaling->low_frequency) / (scaling->high_frequency - scaling->low_frequency)).clamp(0, 1);
    rates = rates * (kept + (1 - kept) / scaling->factor);
  }
  const Tensor angles = torch::arange(d.length, torch::kDouble).outer(rates).repeat({1, 2});
  return torch::stack({angles.cos(), angles.sin()}).to(torch::kFloat);
}

}  // namespace rotary

template <class Parts>
struct Block : Module {
  Block(int64_t layer, const Description& d)
      : Module("Block"),
        first_norm(*this, Parts::kFirstNorm, d.width, d.epsilon, /*biased=*/!d.family.rotary),
        attention(*this, Parts::kMixer, layer, d),
        second_norm(*this, Parts::kSecondNorm, d.width, d.epsilon, /*biased=*/!d.family.rotary),
        mlp(*this, "mlp", d) {}

  Tensor forward(Tensor x, Tensor* stream, const Context& context) const {
    x = attention(first_norm(x, stream), context);
    return mlp(second_norm(x, stream));
  }

  Layer<AddNorm> first_norm;
  Layer<typename Parts::Mixer> attention;
  Layer<AddNorm> second_norm;
  Layer<typename Parts::Feedforward> mlp;
};

Tensor add_matrix(Module& owner, int64_t rows, int64_t columns) {
  return owner.register_parameter("weight", placeholder({rows, columns}, torch::kFloat).detach());
}

/// The residual stream starts from it in float32, however it is stored.
struct Embedding : Module, ops::UsesOps {
  explicit Embedding(const Description& d)
      : weight(add_matrix(*this, d.words, d.width)),
        padding(d.padding < d.words ? d.padding.value_or(-1) : -1) {}
  Tensor forward(const Tensor& tokens) const {
    // Only its backward pass has a kernel.
    if (!weight.requires_grad() || !torch::GradMode::is_enabled())
      return ops::embedding.reference(tokens, weight, padding);
    return compute(ops::embedding, tokens, weight, padding);
  }

  Tensor weight;
  int64_t padding;
};

/// Adds the first rows of its table.
struct Positions : Module {
  explicit Positions(const Description& d) : weight(add_matrix(*this, d.positions, d.width)) {}
  Tensor forward(const Tensor& x) const { return x + weight.narrow(0, 0, x.size(1)); }

  Tensor weight;
};

/// Where it is tied, it has no weights of its own.
struct OutputLayer : Module, ops::UsesOps {
  explicit OutputLayer(const Description& d)
      : Module(d.tied ? "TiedLinear" : "Linear"),
        own(d.tied ? Tensor() : add_matrix(*this, d.words, d.width)) {}
  Tensor forward(const Tensor& x, const Tensor& weight) const {
    return compute.offers(&ops::output_layer) ? compute(ops::output_layer, x, weight)
                                              : compute(ops::linear, x, weight, {});
  }

  Tensor own;
};

/// From batch x window tokens to batch x window x vocabulary logits. The loss is the mean over the tokens.
template <class Parts>
struct Decoder : Network {
  explicit Decoder(const Description& shape) : d(shape) {
    constexpr double kDeviation = 0.02;
    facts = {.takes_any_length = true, .scores_outputs = false};
    facts.deviation_of = [layers = d.layers](const std::string& name) {
      return name.ends_with("c_proj.weight") ? kDeviation / std::sqrt(2 * layers)
                                             : kDeviation;  // two adds a block
    };
    facts.joins_previous = [](const std::string& name) {
      return name.ends_with(".k_proj.weight") || name.ends_with(".v_proj.weight") ||
             name.ends_with(".up_proj.weight");
    };
    if constexpr (std::same_as<Parts, gpt2::Parts>) {
      if (d.dropout > 0) return;
      link_norms(*blocks, *norm, [](const Block<Parts>& block) {
        return std::tuple(block.first_norm.get(), block.attention->c_proj.get(), block.second_norm.get(),
                          block.mlp->c_proj.get());
      });
    }
  }

  Tensor features(const Tensor& tokens) const {
    Tensor x = words(tokens);
    if (positions) x = (*dropout)((*positions)(x));
    const Context context{turns.defined() ? turns.narrow(1, 0, x.size(1)) : turns, window_mask(x)};
    Tensor stream;
    return norm(blocks(x, &stream, context), &stream);
  }
  Tensor forward(Tensor tokens) override { return lm_head(features(tokens), output_weight()); }

  std::optional<StepOutput> fused_step(const Tensor& tokens, const Tensor& targets) override {
    if (!compute.offers(&ops::linear_cross_entropy)) return std::nullopt;
    const Tensor x = features(tokens);
    const Tensor sum = fused({lm_head.get()}, *this, ops::linear_cross_entropy, x.flatten(0, 1),
                             output_weight(), targets.flatten());
    const Tensor logits = sum.defined() ? Tensor() : lm_head(x, output_weight());
    announce_phase("loss");
    return StepOutput{logits, sum.defined() ? sum / targets.numel() : loss(logits, targets)};
  }
  Tensor loss(const Tensor& outputs, const Tensor& targets) const override {
    return compute(ops::cross_entropy, outputs.flatten(0, 1), targets.flatten()) / targets.numel();
  }
  Tensor score(const Tensor& /*outputs*/, const Tensor& targets) const override {
    return targets.new_zeros({}, torch::kFloat);
  }
  double metric(double loss, double /*score*/) const override { return loss; }

  Tensor output_weight() const { return d.tied ? words->weight : lm_head->own; }

  /// In the products' type, so that all the blocks keep the one copy.
  Tensor window_mask(const Tensor& x) const {
    const int64_t tokens = x.size(1);
    if (d.window.value_or(tokens) >= tokens || d.full_layers >= d.layers) return {};
    const Tensor hidden =
        x.new_full({tokens, tokens}, -INFINITY, autocast_type(x.device().type()).value_or(x.scalar_type()));
    return hidden.triu(1) + hidden.tril(-*d.window);
  }

  template <class Type, class... Arguments>
  std::optional<Layer<Type>> unless_rotary(const char* name, const Arguments&... arguments) {
    return d.family.rotary ? std::nullopt : std::optional(Layer<Type>(*this, name, arguments...));
  }

  Description d;
  Layer<Embedding> words{*this, Parts::kWords, d};
  std::optional<Layer<Positions>> positions = unless_rotary<Positions>("wpe", d);
  std::optional<Layer<Dropout>> dropout = unless_rotary<Dropout>("dropout", d.dropout);
  Layer<Stack<Block<Parts>>> blocks{*this, Parts::kBlocks, "", d.layers, d};
  Layer<AddNorm> norm{*this, Parts::kLastNorm, d.width, d.epsilon, /*biased=*/!d.family.rotary};
  Layer<OutputLayer> lm_head{*this, "lm_head", d};
  Tensor turns = d.family.rotary ? register_buffer("turns", rotary::turns_for(d)) : Tensor();
};

}  // namespace

std::shared_ptr<Network> build_decoder(const Spec& spec, const Paths& /*paths*/, const Data& data) {
  Description shape(spec);
  shape.words = data.classes;
  if (shape.family.rotary) return std::make_shared<Decoder<rotary::Parts>>(shape);
  return std::make_shared<Decoder<gpt2::Parts>>(shape);
}

/// As transformers has them, whose Conv1D in GPT-2 is a transposed Linear.
WeightNames published_names() {
  return {.stored_as =
              [](const std::string& name) {
                const std::string top = name.substr(0, name.find('.'));
                const bool is_gpt2s = top == "wte" || top == "wpe" || top == "h" || top == "ln_f";
                return Stored{
                    (top == "lm_head" ? ""
                     : is_gpt2s       ? "transformer."
                                      : "model.") +
                        name,
                    /*transposed=*/name.find(".c_") != std::string::npos && name.ends_with(".weight")};
              },
          .aliases =
              [](const Network& network) {
                const auto weights = network.named_parameters();
                if (weights.contains("lm_head.weight")) return WeightNames::Aliases();
                return WeightNames::Aliases{{"lm_head.weight", weights.front().key()}};
              },
          .is_constant =
              [](const Network& /*network*/, const std::string& name) {
                return name == "turns" || name.ends_with("rotary_emb.inv_freq") ||
                       name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias");
              }};
}

}  // namespace bench::transformer::decoder
