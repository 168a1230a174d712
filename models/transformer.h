// What GPT-2, Llama and ViT share.
#pragma once

#include "layers.h"

namespace bench::transformer {

inline const auto kDepth = shaping(whole_parameter("num_layers", 1, 256, "Layers"));
inline const auto kHeads = shaping(whole_parameter("num_heads", 1, 1024, "Heads of attention"));
inline const auto kWidth = shaping(whole_parameter("hidden_size", 1, 65536, "Units in a layer"));
inline const auto kLength = whole_parameter("seq_len", 1, 65536, "gpt2, llama: tokens in a window");
inline const auto kVocabulary =
    shaping(whole_parameter("vocab_size", 3, 10'000'000, "The most words or tokens to tell apart"));
inline const auto kDropped = real_parameter("dropout", "The share of values dropped", share_below_one);
inline const auto kInner =
    shaping(whole_parameter("intermediate_size", 1, 1 << 20, "gpt2, llama: units inside the MLP"));
inline const auto kNormEpsilon = shaping(real_parameter("norm_eps", "gpt2, llama: the norms' epsilon [1e-5]",
                                                        [](const Flag& flag) { return flag.positive(); }));
inline const auto kHead = shaping(
    word_parameter("lm_head", {{"tied"}, {"untied"}}, "gpt2, llama: tied to the embedding, or untied"));

inline constexpr double kUsualEpsilon = 1e-5;
inline double epsilon_of(const Spec& spec) {
  return spec.parameter<double>(kNormEpsilon.key()).value_or(kUsualEpsilon);
}
inline bool is_tied(const Spec& spec) { return spec.parameter<std::string>(kHead.key()) != "untied"; }

/// Throws Error unless the heads divide the width.
int64_t head_size(const Spec& spec);

/// From batch x tokens x width to batch x heads x tokens x size.
inline Tensor split_heads(const Tensor& x, int64_t size) {
  return x.unflatten(2, {-1, size}).transpose(1, 2);
}

/// Takes split heads, and gives batch x tokens x width.
struct Attention : torch::nn::Module, ops::UsesOps {
  Attention(bool looks_back_only, double dropped) : causal(looks_back_only), dropout(dropped) {}

  Tensor forward(const Tensor& queries, const Tensor& keys, const Tensor& values) const {
    return compute(ops::attention, queries, keys, values, causal, is_training() ? dropout : 0)
        .transpose(1, 2)
        .flatten(2);
  }

  bool causal;
  double dropout;
};

/// From one projection that holds the queries, the keys and the values side by side.
inline Tensor attend_packed(const Layer<Attention>& attention, const Tensor& packed, int64_t size) {
  const std::vector<Tensor> parts = packed.chunk(3, 2);
  return attention(split_heads(parts[0], size), split_heads(parts[1], size), split_heads(parts[2], size));
}

struct GELU : torch::nn::Module, ops::UsesOps {
  explicit GELU(bool approximate) : by_tanh(approximate) {}
  Tensor forward(const Tensor& x) const { return compute(ops::gelu, x, by_tanh); }

  bool by_tanh;
};

/// One op where the tuned engine has it.
Tensor chain(const Tensor& x, const Layer<Linear>& linear, const Layer<GELU>& gelu);

/// Adds a block's branch to the residual stream, and normalises the sum. So that these can be one op, a block
/// leaves its last branch for the next norm to add. The stream starts undefined.
struct AddNorm : torch::nn::Module, ops::UsesOps {
  /// Without a bias it is RMSNorm.
  AddNorm(int64_t width, double added, bool biased = true)
      : Module(biased ? "LayerNorm" : "RMSNorm"),
        epsilon(added),
        weight(register_parameter("weight", torch::ones({width}))),
        bias(biased ? register_parameter("bias", torch::zeros({width})) : Tensor()) {}

  Tensor forward(const Tensor& branch, Tensor* stream) const;

  double epsilon;
  Tensor weight, bias;
};

/// The output layer. Where it is tied, it has no weights of its own.
struct OutputLayer : torch::nn::Module, ops::UsesOps {
  OutputLayer(const Spec& spec, int64_t words)
      : Module(is_tied(spec) ? "TiedLinear" : "Linear"),
        own(is_tied(spec) ? Tensor() : register_parameter("weight", torch::empty({words, kWidth.of(spec)}))) {
  }

  Tensor forward(const Tensor& x, const Tensor& weight) const { return compute(ops::linear, x, weight, {}); }
  Tensor weight_or(const Tensor& embedding) const { return own.defined() ? own : embedding; }

  Tensor own;
};

/// From batch x window tokens to batch x window x vocabulary logits. The loss is the mean over the tokens.
struct Decoder : Network {
  Decoder() { facts = {.takes_any_length = true, .scores_outputs = false}; }

  /// What the output layer is given, and that layer with its weight.
  virtual Tensor features(const Tensor& tokens) = 0;
  virtual std::pair<const Layer<OutputLayer>&, Tensor> output_layer() const = 0;

  Tensor forward(Tensor tokens) final {
    return output_layer().first(features(tokens), output_layer().second);
  }
  std::optional<StepOutput> fused_step(const Tensor& tokens, const Tensor& targets) final;
  Tensor loss(const Tensor& outputs, const Tensor& targets) const override {
    return compute(ops::cross_entropy, outputs.flatten(0, 1), targets.flatten()) / targets.numel();
  }
  Tensor score(const Tensor& /*outputs*/, const Tensor& targets) const override {
    return targets.new_zeros({}, torch::kFloat);
  }
  double metric(double loss, double /*score*/) const override { return loss; }

  /// Matrices start normal with this deviation, and biases at zero.
  void start_weights();
  static constexpr double kDeviation = 0.02;
};

/// A file may have a tied output layer's weight too.
WeightNames::Aliases tied_head(const Network& decoder, const std::string& embedding);

struct DecoderPreset {
  int64_t layers, heads, width, context;
  std::optional<int64_t> vocabulary;  // without one it has the data's, and learns Tiny Shakespeare
  int64_t batch_size, epochs;
  double lr, dropout;
};

Recipe decoder_recipe(const Default& name, const DecoderPreset& preset);

/// `layer` is for one layer and one token.
Footprint decoder_footprint(const Spec& spec, const Footprint& layer);

}  // namespace bench::transformer
