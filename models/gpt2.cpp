// GPT-2 (Radford et al. 2019), under the names of its published weights.
#include "transformer.h"

namespace bench {
namespace transformer::gpt {
namespace {

using Dropout = torch::nn::DropoutImpl;

constexpr double kEpsilon = 1e-5;
const auto kName =
    word_parameter(kPreset, {{"124m"}, {"355m"}, {"mini"}, {"tiny"}}, "gpt2: 124m, 355m, mini or tiny");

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
  explicit MLP(const Spec& spec) : width(kWidth.of(spec)), dropout(*this, "dropout", kDropped.of(spec)) {}

  Tensor forward(const Tensor& x) const { return dropout(c_proj(chain(x, c_fc, gelu))); }

  int64_t width;
  Layer<Linear> c_fc{*this, "c_fc", width, 4 * width};
  Layer<GELU> gelu{*this, "gelu", /*approximate=*/true};
  Layer<Linear> c_proj{*this, "c_proj", 4 * width, width};
  Layer<Dropout> dropout;
};

struct Block : torch::nn::Module {
  Block(int64_t /*index*/, const Spec& spec)
      : ln_1(*this, "ln_1", kWidth.of(spec), kEpsilon),
        attn(*this, "attn", spec),
        ln_2(*this, "ln_2", kWidth.of(spec), kEpsilon),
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

std::vector<Recipe> presets() {
  // layers, heads, width, context, vocabulary, batch, epochs, lr, dropout
  return {decoder_recipe(kName.is("124m"), {12, 12, 768, 1024, 50257, 8, 5, 6e-4, 0}),
          decoder_recipe(kName.is("355m"), {24, 16, 1024, 1024, 50257, 8, 5, 3e-4, 0}),
          decoder_recipe(kName.is("mini"), {6, 6, 384, 256, {}, 64, 80, 1e-3, 0.2}),
          decoder_recipe(kName.is("tiny"), {4, 4, 128, 64, {}, 12, 2, 1e-3, 0})};
}

/// The preset's context, even for shorter windows, so that its weights fit.
int64_t positions(const Spec& spec) {
  return std::max(kLength.of(spec),
                  std::get<int64_t>(find_model("gpt2").recipe(spec).find(kLength.key())->value));
}

struct GPT2 : Decoder {
  GPT2(const Spec& spec, const Data& data)
      : wte(*this, "wte", data.classes, kWidth.of(spec)),
        wpe(*this, "wpe", positions(spec), kWidth.of(spec)),
        dropout(*this, "dropout", kDropped.of(spec)),
        h(*this, "h", "", kDepth.of(spec), spec),
        ln_f(*this, "ln_f", kWidth.of(spec), kEpsilon) {
    start_weights();
    for (const auto& item : named_parameters()) {  // each block adds twice to the residual
      if (item.key().ends_with("c_proj.weight")) item->detach().div_(std::sqrt(2 * kDepth.of(spec)));
    }
  }

  Tensor features(const Tensor& tokens) override {
    Tensor stream;
    return ln_f(h(dropout(wpe(wte(tokens))), &stream), &stream);
  }
  std::pair<const Layer<TiedLinear>&, Tensor> output_layer() const override { return {lm_head, wte->weight}; }

  Stored stored_as(const std::string& name) const override {
    return {"transformer." + name,
            /*transposed=*/name.find(".c_") != std::string::npos && name.ends_with(".weight")};
  }
  std::map<std::string, std::string> tied_names() const override {
    return {{"lm_head.weight", "wte.weight"}};
  }
  bool is_constant(const std::string& name) const override {
    return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias");
  }

  Layer<torch::nn::EmbeddingImpl> wte;
  Layer<Positions> wpe;
  Layer<Dropout> dropout;
  Layer<Stack<Block>> h;
  Layer<AddNorm> ln_f;
  Layer<TiedLinear> lm_head{*this, "lm_head"};
};

Footprint footprint(const Spec& spec) {
  const auto width = static_cast<double>(kHeads.of(spec) * head_size(spec));
  return decoder_footprint(spec, {.parameters = 12 * width * width, .kept = 16 * width});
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
          .large = true};
}

}  // namespace bench
