// GPT-2 (Radford et al. 2019), under the names of its published weights.
#include "config.h"
#include "transformer.h"

namespace bench {
namespace transformer::gpt {
namespace {

using Dropout = torch::nn::DropoutImpl;

const auto kName =
    word_parameter(kPreset, {{"124m"}, {"355m"}, {"mini"}, {"tiny"}}, "gpt2: 124m, 355m, mini or tiny");
const auto kPositions =
    shaping(whole_parameter(kPositionsKey, 1, 65536, "gpt2: rows in the table of positions"));

int64_t inner_of(const Spec& spec) {
  return spec.parameter<int64_t>(kInner.key()).value_or(4 * kWidth.of(spec));
}

struct SelfAttention : torch::nn::Module {
  explicit SelfAttention(const Spec& spec)
      : width(kWidth.of(spec)), size(head_size(spec)), dropped(kDropped.of(spec)) {}

  Tensor forward(const Tensor& x) const { return dropout(c_proj(attend_packed(attention, c_attn(x), size))); }

  int64_t width, size;
  double dropped;
  Layer<Linear> c_attn{*this, "c_attn", width, 3 * width};
  Layer<Attention> attention{*this, "attention", /*looks_back_only=*/true, dropped};
  Layer<Linear> c_proj{*this, "c_proj", width, width};
  Layer<Dropout> dropout{*this, "dropout", dropped};
};

struct MLP : torch::nn::Module {
  explicit MLP(const Spec& spec)
      : width(kWidth.of(spec)), inner(inner_of(spec)), dropout(*this, "dropout", kDropped.of(spec)) {}

  Tensor forward(const Tensor& x) const { return dropout(c_proj(chain(x, c_fc, gelu))); }

  int64_t width, inner;
  Layer<Linear> c_fc{*this, "c_fc", width, inner};
  Layer<GELU> gelu{*this, "gelu", /*approximate=*/true};
  Layer<Linear> c_proj{*this, "c_proj", inner, width};
  Layer<Dropout> dropout;
};

struct Block : torch::nn::Module {
  Block(int64_t /*index*/, const Spec& spec)
      : ln_1(*this, "ln_1", kWidth.of(spec), epsilon_of(spec)),
        attn(*this, "attn", spec),
        ln_2(*this, "ln_2", kWidth.of(spec), epsilon_of(spec)),
        mlp(*this, "mlp", spec) {}

  Tensor forward(Tensor x, Tensor* stream) const {
    x = attn(ln_1(x, stream));
    return mlp(ln_2(x, stream));
  }

  Layer<AddNorm> ln_1;
  Layer<SelfAttention> attn;
  Layer<AddNorm> ln_2;
  Layer<MLP> mlp;
};

/// Adds the first rows of its table.
struct Positions : torch::nn::Module {
  Positions(int64_t rows, int64_t width)
      : weight(register_parameter("weight", torch::empty({rows, width}))) {}
  Tensor forward(const Tensor& x) const { return x + weight.narrow(0, 0, x.size(1)); }

  Tensor weight;
};

Recipe preset(const char* name, const DecoderPreset& shared) {
  Recipe recipe = decoder_recipe(kName.is(name), shared);
  recipe.parameters.insert(recipe.parameters.end(), {{kInner}, {kPositions}});
  return recipe;
}

std::vector<Recipe> presets() {
  // layers, heads, width, context, vocabulary, batch, epochs, lr, dropout
  return {preset("124m", {12, 12, 768, 1024, 50257, 8, 5, 6e-4, 0}),
          preset("355m", {24, 16, 1024, 1024, 50257, 8, 5, 3e-4, 0}),
          preset("mini", {6, 6, 384, 256, {}, 64, 80, 1e-3, 0.2}),
          preset("tiny", {4, 4, 128, 64, {}, 12, 2, 1e-3, 0})};
}

/// By default the preset's context, even for shorter windows, so that its weights fit.
int64_t positions(const Spec& spec) {
  const auto context = std::get<int64_t>(find_model("gpt2").recipe(spec).find(kLength.key())->value);
  const int64_t rows =
      spec.parameter<int64_t>(kPositions.key()).value_or(std::max(kLength.of(spec), context));
  if (rows < kLength.of(spec))
    throw Error("this gpt2 has {} positions; give a --seq_len of at most that", rows);
  return rows;
}

struct GPT2 : Decoder {
  GPT2(const Spec& spec, const Data& data)
      : wte(*this, "wte", data.classes, kWidth.of(spec)),
        wpe(*this, "wpe", positions(spec), kWidth.of(spec)),
        dropout(*this, "dropout", kDropped.of(spec)),
        h(*this, "h", "", kDepth.of(spec), spec),
        ln_f(*this, "ln_f", kWidth.of(spec), epsilon_of(spec)),
        lm_head(*this, "lm_head", spec, data.classes) {
    start_weights();
    for (const auto& item : named_parameters()) {  // each block adds twice to the residual
      if (item.key().ends_with("c_proj.weight")) item->detach().div_(std::sqrt(2 * kDepth.of(spec)));
    }
  }

  Tensor features(const Tensor& tokens) override {
    Tensor stream;
    return ln_f(h(dropout(wpe(wte(tokens))), &stream), &stream);
  }
  std::pair<const Layer<OutputLayer>&, Tensor> output_layer() const override {
    return {lm_head, lm_head->weight_or(wte->weight)};
  }

  Layer<torch::nn::EmbeddingImpl> wte;
  Layer<Positions> wpe;
  Layer<Dropout> dropout;
  Layer<Stack<Block>> h;
  Layer<AddNorm> ln_f;
  Layer<OutputLayer> lm_head;
};

/// As transformers has them, whose Conv1D is a transposed Linear.
constexpr WeightNames kWeightNames{
    .stored_as =
        [](const std::string& name) {
          return Stored{name.starts_with("lm_head.") ? name : "transformer." + name,
                        /*transposed=*/name.find(".c_") != std::string::npos && name.ends_with(".weight")};
        },
    .aliases = [](const Network& network) { return tied_head(network, "wte.weight"); },
    .is_constant =
        [](const Network& /*network*/, const std::string& name) {
          return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias");
        }};

Values shape_in(const io::Config& file) {
  const ConfigReader config(file, "gpt2");
  config.require("activation_function", {"gelu_new", "gelu_fast", "gelu_pytorch_tanh"});
  config.require("scale_attn_weights", {true});
  for (const char* key : {"scale_attn_by_inverse_layer_idx", "add_cross_attention"})
    config.require(key, {false});
  const auto width = config.get<int64_t>("n_embd", 768);
  const auto inner = config.get<int64_t>("n_inner", 0);
  Values shape = config.shared(config.get("layer_norm_epsilon", kUsualEpsilon), /*tied_if_absent=*/true);
  shape.insert({{kDepth.key(), config.get<int64_t>("n_layer", 12)},
                {kWidth.key(), width},
                {kHeads.key(), config.get<int64_t>("n_head", 12)},
                {kInner.key(), inner == 0 || (inner % 4 == 0 && inner / 4 == width) ? Value() : inner},
                {kVocabulary.key(), config.get<int64_t>("vocab_size", 50257)},
                {kPositions.key(), config.get<int64_t>("n_positions", 1024)}});
  return shape;
}

Footprint footprint(const Spec& spec) {
  positions(spec);
  const auto width = static_cast<double>(kHeads.of(spec) * head_size(spec));
  const auto inner = static_cast<double>(inner_of(spec));
  return decoder_footprint(spec,
                           {.parameters = width * (4 * width + 2 * inner), .kept = 8 * width + 2 * inner});
}

}  // namespace
}  // namespace transformer::gpt

Model gpt2() {
  namespace gpt = transformer::gpt;
  return {.name = "gpt2",
          .title = "GPT-2",
          .aliases = {"gpt-2"},
          .revision = 1,
          .reads = Reads::tokens,
          .metric = "loss",
          .recipes = gpt::presets(),
          .load = load_tokens,
          .build = build<gpt::GPT2>,
          .verified = {gpt::kName.is("tiny")},
          .footprint = gpt::footprint,
          .large = true,
          .has_blocks = true,
          .shape_in = gpt::shape_in,
          .weight_names = gpt::kWeightNames};
}

}  // namespace bench
