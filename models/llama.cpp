// Llama (Touvron et al. 2023) with grouped keys, under the names in transformers.
#include <numbers>

#include "bench/base/ranges.h"
#include "config.h"
#include "transformer.h"

namespace bench {
namespace transformer::rotary {
namespace {

const auto kName = word_parameter(kPreset, {{"135m"}, {"1b"}, {"tiny"}}, "llama: 135m, 1b or tiny");
const auto kKeyHeads = shaping(whole_parameter("num_kv_heads", 1, 1024, "llama: heads of keys and values"));
const auto kBase = shaping(real_parameter("rope_theta", "llama: the base of the rotary positions",
                                          [](const Flag& flag) { return flag.positive(); }));

/// Llama 3.1's, which slows the long waves so that they span a longer context.
struct RopeScaling {
  double factor, low_frequency, high_frequency, first_context;

  static std::optional<RopeScaling> from(const std::string& text) {
    const auto numbers =
        mapped(split(text, ':'), [](const std::string& part) { return parse_real(part).value_or(0); });
    if (numbers.size() != 4 || std::ranges::min(numbers) <= 0 || numbers[2] <= numbers[1])
      return std::nullopt;
    return RopeScaling{numbers[0], numbers[1], numbers[2], numbers[3]};
  }
  std::string text() const {
    return fmt::format("{}:{}:{}:{}", factor, low_frequency, high_frequency, first_context);
  }

  Tensor applied_to(const Tensor& rates) const {
    const Tensor turns = rates * first_context / (2 * std::numbers::pi);
    const Tensor kept = ((turns - low_frequency) / (high_frequency - low_frequency)).clamp(0, 1);
    return rates * (kept + (1 - kept) / factor);
  }
};

const auto kScaling = shaping(ParameterOf<std::string>{
    {"rope_scaling", "F:L:H:N", "llama: llama3's factor, low and high frequencies, and first context",
     [](const Flag& flag, const std::string& /*model*/) {
       const std::optional<RopeScaling> scaling = RopeScaling::from(flag.text);
       if (!scaling) throw flag.unfit("four numbers above 0, such as 32:1:4:8192");
       return std::vector<Value>{scaling->text()};
     }}});

torch::nn::LinearOptions unbiased(int64_t in, int64_t out) {
  return torch::nn::LinearOptions(in, out).bias(false);
}

struct RMSNorm : AddNorm {
  explicit RMSNorm(const Spec& spec) : AddNorm(kWidth.of(spec), epsilon_of(spec), /*biased=*/false) {}
};

struct RoPE : torch::nn::Module, ops::UsesOps {
  Tensor forward(const Tensor& x, const Tensor& turns) const {
    return compute(ops::rope, x, turns[0], turns[1]);
  }
};

struct SwiGLU : torch::nn::Module, ops::UsesOps {
  Tensor forward(const Tensor& gate, const Tensor& up) const { return compute(ops::swiglu, gate, up); }
};

struct SelfAttention : torch::nn::Module {
  explicit SelfAttention(const Spec& spec)
      : width(kWidth.of(spec)),
        size(head_size(spec)),
        shared(kKeyHeads.of(spec) * size),
        dropped(kDropped.of(spec)) {}

  Tensor forward(const Tensor& x, const Tensor& turns) const {
    const Tensor queries = q_rope(split_heads(q_proj(x), size), turns);
    const Tensor keys = k_rope(split_heads(k_proj(x), size), turns);
    return o_proj(attention(queries, keys, split_heads(v_proj(x), size)));
  }

  int64_t width, size, shared;
  double dropped;
  Layer<Linear> q_proj{*this, "q_proj", unbiased(width, width)};
  Layer<RoPE> q_rope{*this, "q_rope"};
  Layer<Linear> k_proj{*this, "k_proj", unbiased(width, shared)};
  Layer<RoPE> k_rope{*this, "k_rope"};
  Layer<Linear> v_proj{*this, "v_proj", unbiased(width, shared)};
  Layer<Attention> attention{*this, "attention", /*looks_back_only=*/true, dropped};
  Layer<Linear> o_proj{*this, "o_proj", unbiased(width, width)};
};

struct MLP : torch::nn::Module {
  explicit MLP(const Spec& spec) : width(kWidth.of(spec)), inner(kInner.of(spec)) {}

  Tensor forward(const Tensor& x) const {
    const auto gate = gate_proj->operands();
    const auto up = up_proj->operands();
    const Tensor y = gate && up ? fused({gate_proj.get(), up_proj.get(), swiglu.get()}, *swiglu,
                                        ops::linear_swiglu, x, gate->weight, up->weight)
                                : Tensor();
    if (y.defined()) return down_proj(y);
    const Tensor gated = gate_proj(x);
    return down_proj(swiglu(gated, up_proj(x)));
  }

  int64_t width, inner;
  Layer<Linear> gate_proj{*this, "gate_proj", unbiased(width, inner)};
  Layer<Linear> up_proj{*this, "up_proj", unbiased(width, inner)};
  Layer<SwiGLU> swiglu{*this, "swiglu"};
  Layer<Linear> down_proj{*this, "down_proj", unbiased(inner, width)};
};

struct Block : torch::nn::Module {
  Block(int64_t /*index*/, const Spec& spec)
      : norm1(*this, "input_layernorm", spec),
        self_attn(*this, "self_attn", spec),
        norm2(*this, "post_attention_layernorm", spec),
        mlp(*this, "mlp", spec) {}

  Tensor forward(Tensor x, Tensor* stream, const Tensor& turns) const {
    x = self_attn(norm1(x, stream), turns);
    return mlp(norm2(x, stream));
  }

  Layer<RMSNorm> norm1;
  Layer<SelfAttention> self_attn;
  Layer<RMSNorm> norm2;
  Layer<MLP> mlp;
};

/// The cosines and the sines, each tokens x size.
Tensor turns_for(const Spec& spec) {
  const int64_t size = head_size(spec);
  Tensor rates = torch::pow(kBase.of(spec), torch::arange(0, size, 2, torch::kDouble) / -size);
  if (const auto scaling = spec.parameter<std::string>(kScaling.key()))
    rates = RopeScaling::from(*scaling)->applied_to(rates);
  const Tensor angles = torch::arange(kLength.of(spec), torch::kDouble).outer(rates).repeat({1, 2});
  return torch::stack({angles.cos(), angles.sin()}).to(torch::kFloat);
}

struct Llama : Decoder {
  Llama(const Spec& spec, const Data& data)
      : embed_tokens(*this, "embed_tokens", data.classes, kWidth.of(spec)),
        layers(*this, "layers", "", kDepth.of(spec), spec),
        norm(*this, "norm", spec),
        lm_head(*this, "lm_head", spec, data.classes),
        turns(register_buffer("turns", turns_for(spec))) {
    start_weights();
  }

  Tensor features(const Tensor& tokens) override {
    Tensor stream;
    return norm(layers(embed_tokens(tokens), &stream, turns.narrow(1, 0, tokens.size(1))), &stream);
  }
  std::pair<const Layer<OutputLayer>&, Tensor> output_layer() const override {
    return {lm_head, lm_head->weight_or(embed_tokens->weight)};
  }

  Layer<torch::nn::EmbeddingImpl> embed_tokens;
  Layer<Stack<Block>> layers;
  Layer<RMSNorm> norm;
  Layer<OutputLayer> lm_head;
  Tensor turns;
};

Recipe preset(const char* name, const DecoderPreset& shared, int64_t key_heads, int64_t inner, double base) {
  Recipe recipe = decoder_recipe(kName.is(name), shared);
  recipe.parameters.insert(recipe.parameters.end(),
                           {kKeyHeads.is(key_heads), kInner.is(inner), kBase.is(base), {kScaling}});
  return recipe;
}

std::vector<Recipe> presets() {
  // layers, heads, width, context, vocabulary, batch, epochs, lr, dropout; key heads, the MLP's width, the
  // base
  return {preset("135m", {30, 9, 576, 1024, 49152, 8, 5, 6e-4, 0}, 3, 1536, 100'000),
          preset("1b", {16, 32, 2048, 2048, 128256, 2, 1, 3e-4, 0}, 8, 8192, 500'000),
          preset("tiny", {4, 4, 128, 64, {}, 12, 2, 1e-3, 0}, 2, 352, 10'000)};
}

constexpr WeightNames kWeightNames{
    .stored_as =
        [](const std::string& name) { return Stored{name.starts_with("lm_head.") ? name : "model." + name}; },
    .aliases = [](const Network& network) { return tied_head(network, "embed_tokens.weight"); },
    .is_constant =
        [](const Network& /*network*/, const std::string& name) {
          return name == "turns" || name.ends_with("rotary_emb.inv_freq");
        }};

Values shape_in(const io::Config& file) {
  const ConfigReader config(file, "llama");
  const auto width = config.get<int64_t>("hidden_size", 4096);
  const auto heads = config.get<int64_t>("num_attention_heads", 32);
  config.require("hidden_act", {"silu", "swish"});
  config.require("head_dim", {width / std::max<int64_t>(1, heads)});
  for (const char* key : {"attention_bias", "mlp_bias", "rope_interleaved"}) config.require(key, {false});

  // transformers 5 has one group for what older files have at the top and in rope_scaling.
  const auto rope = [&](const std::string& key, const auto& absent) {
    return config.get("rope_scaling." + key, config.get("rope_parameters." + key, config.get(key, absent)));
  };
  for (const std::string group : {"", "rope_parameters.", "rope_scaling."}) {
    config.require(group + "partial_rotary_factor", {1, 1.0});
    if (!group.empty()) config.require(group + "type", {"default", "llama3"});
    config.require(group + "rope_type", {"default", "llama3"});
  }
  const RopeScaling scaling{
      rope("factor", 0.0), rope("low_freq_factor", 0.0), rope("high_freq_factor", 0.0),
      rope("original_max_position_embeddings", config.get("max_position_embeddings", 0.0))};
  const bool scaled = rope("rope_type", config.get("rope_scaling.type", std::string())) == "llama3";

  Values shape = config.shared(config.get("rms_norm_eps", 1e-6), /*tied_if_absent=*/false);
  shape.insert({{kDepth.key(), config.get<int64_t>("num_hidden_layers", 32)},
                {kWidth.key(), width},
                {kHeads.key(), heads},
                {kKeyHeads.key(), config.get("num_key_value_heads", heads)},
                {kInner.key(), config.get<int64_t>("intermediate_size", 11008)},
                {kVocabulary.key(), config.get<int64_t>("vocab_size", 32000)},
                {kBase.key(), rope("rope_theta", 1e4)},
                {kScaling.key(), scaled ? scaling.text() : Value()}});
  return shape;
}

Footprint footprint(const Spec& spec) {
  if (kHeads.of(spec) % kKeyHeads.of(spec) != 0) {
    throw Error("{} heads of keys cannot be shared evenly by {} heads; change --num_kv_heads or --num_heads",
                kKeyHeads.of(spec), kHeads.of(spec));
  }
  if (head_size(spec) % 2 != 0)
    throw Error("rotary positions need heads of an even size, not {}; change --num_heads or --hidden_size",
                head_size(spec));
  const auto width = static_cast<double>(kWidth.of(spec));
  const auto shared = static_cast<double>(kKeyHeads.of(spec) * head_size(spec));
  const auto inner = static_cast<double>(kInner.of(spec));
  return decoder_footprint(spec, {.parameters = width * (2 * width + 2 * shared + 3 * inner),
                                  .kept = 6 * width + 2 * shared + 4 * inner});
}

}  // namespace
}  // namespace transformer::rotary

Model llama() {
  namespace rotary = transformer::rotary;
  return {.name = "llama",
          .title = "Llama",
          .revision = 1,
          .reads = Reads::tokens,
          .metric = "loss",
          .recipes = rotary::presets(),
          .load = load_tokens,
          .build = build<rotary::Llama>,
          .verified = {rotary::kName.is("tiny")},
          .footprint = rotary::footprint,
          .large = true,
          .has_blocks = true,
          .shape_in = rotary::shape_in,
          .weight_names = rotary::kWeightNames};
}

}  // namespace bench
