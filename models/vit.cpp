// The Vision Transformer (Dosovitskiy et al. 2020) with patches of 16 x 16, as torchvision has it.
#include "pictures.h"
#include "transformer.h"

namespace bench {
namespace transformer::vision {
namespace {

namespace init = torch::nn::init;

constexpr int64_t kPatch = 16;
constexpr double kEpsilon = 1e-6;
const auto kName = word_parameter(kPreset, {{"base"}, {"tiny"}}, "vit: base or tiny");

struct SelfAttention : torch::nn::Module {
  explicit SelfAttention(const Spec& spec)
      : width(kWidth.of(spec)), size(head_size(spec)), dropped(kDropped.of(spec)) {
    init::xavier_uniform_(in_proj->weight);
    for (const Tensor& bias : {in_proj->bias, out_proj->bias}) init::zeros_(bias);
  }

  Tensor forward(const Tensor& x) const {
    return dropout(out_proj(attend_packed(x, in_proj, attention, size)));
  }

  int64_t width, size;
  double dropped;
  Layer<Linear> in_proj{*this, "in_proj", width, 3 * width};
  Layer<Attention> attention{*this, "attention", /*looks_back_only=*/false, 0};
  Layer<Linear> out_proj{*this, "out_proj", width, width};
  Layer<Dropout> dropout{*this, "dropout", dropped};
};

struct MLP : torch::nn::Module {
  explicit MLP(const Spec& spec) : width(kWidth.of(spec)), dropped(kDropped.of(spec)) {
    for (const Linear* linear : {up.get(), down.get()}) {
      init::xavier_uniform_(linear->weight);
      init::normal_(linear->bias, 0, 1e-6);
    }
  }

  Tensor forward(const Tensor& x) const { return dropout2(down(dropout1(chain(x, up, gelu)))); }

  int64_t width;
  double dropped;
  Layer<Linear> up{*this, "0", width, 4 * width};
  Layer<GELU> gelu{*this, "1", /*approximate=*/false};
  Layer<Dropout> dropout1{*this, "2", dropped};
  Layer<Linear> down{*this, "3", 4 * width, width};
  Layer<Dropout> dropout2{*this, "4", dropped};
};

struct Block : torch::nn::Module {
  Block(int64_t /*index*/, const Spec& spec)
      : ln_1(*this, "ln_1", kWidth.of(spec), kEpsilon),
        self_attention(*this, "self_attention", spec),
        ln_2(*this, "ln_2", kWidth.of(spec), kEpsilon),
        mlp(*this, "mlp", spec) {}

  Tensor forward(Tensor x, Tensor* stream) const {
    x = self_attention(ln_1(x, stream));
    return mlp(ln_2(x, stream));
  }

  Layer<AddNorm> ln_1;
  Layer<SelfAttention> self_attention;
  Layer<AddNorm> ln_2;
  Layer<MLP> mlp;
};

struct Encoder : torch::nn::Module {
  Encoder(const Spec& spec, int64_t tokens)
      : pos_embedding(register_parameter("pos_embedding", 0.02 * torch::randn({1, tokens, kWidth.of(spec)}))),
        dropout(*this, "dropout", kDropped.of(spec)),
        layers(*this, "layers", "encoder_layer_", kDepth.of(spec), spec),
        ln(*this, "ln", kWidth.of(spec), kEpsilon) {
    if (kDropped.of(spec) > 0) return;
    link_norms(*layers, *ln, [](const Block& block) {
      return std::tuple(block.ln_1.get(), block.self_attention->out_proj.get(), block.ln_2.get(),
                        block.mlp->down.get());
    });
  }

  Tensor forward(const Tensor& x) const {
    Tensor stream;
    return ln(layers(dropout(x + pos_embedding), &stream), &stream);
  }

  Tensor pos_embedding;
  Layer<Dropout> dropout;
  Layer<Stack<Block>> layers;
  Layer<AddNorm> ln;
};

int64_t patches(int64_t rows, int64_t columns) {
  if (rows % kPatch != 0 || columns % kPatch != 0) {
    throw Error(
        "vit cuts pictures into patches of 16 x 16, which do not fill {} x {}; choose another --image_size "
        "or --data",
        columns, rows);
  }
  return rows / kPatch * (columns / kPatch);
}

struct ViT : Network {
  ViT(const Spec& spec, const Data& data)
      : class_token(register_parameter("class_token", torch::zeros({1, 1, kWidth.of(spec)}))),
        conv_proj(*this, "conv_proj", Conv2dOptions(data.channels, kWidth.of(spec), kPatch).stride(kPatch)),
        encoder(*this, "encoder", spec, 1 + patches(data.train.inputs.size(2), data.train.inputs.size(3))),
        head(*this, "head", kWidth.of(spec), data.classes) {
    init::normal_(conv_proj->weight, 0, 1 / std::sqrt(data.channels * kPatch * kPatch));
    for (const Tensor& zeros : {conv_proj->bias, head->weight, head->bias}) init::zeros_(zeros);
    facts.takes_channels_last = false;
  }

  Tensor forward(Tensor x) override {
    x = conv_proj(x).flatten(2).transpose(1, 2);  // 196 x width
    x = encoder(torch::cat({class_token.expand({x.size(0), -1, -1}), x}, 1));
    return head(x.select(1, 0));
  }

  Tensor class_token;
  Layer<Conv2d> conv_proj;
  Layer<Encoder> encoder;
  Layer<Linear> head;
};

Stored torchvision_name(const std::string& name) {
  return {name.starts_with("head.") ? "heads." + name : replace_all(name, "in_proj.", "in_proj_")};
}

/// torchvision's published files have these.
WeightNames::Aliases older_names(const Network& network) {
  WeightNames::Aliases names;
  for (const std::string& name : network.named_parameters().keys())
    names[replace_all(replace_all(name, "mlp.0.", "mlp.linear_1."), "mlp.3.", "mlp.linear_2.")] = name;
  return names;
}

Recipe preset(const char* name, int64_t heads, int64_t width) {
  Recipe recipe = pictures::imagenet_recipe("adamw");
  recipe.adamw_decay = 0.05;
  recipe.clip = 1;
  recipe.parameters.insert(recipe.parameters.end(), {kName.is(name), kDepth.is(12), kHeads.is(heads),
                                                     kWidth.is(width), kDropped.is(0)});
  return recipe;
}

Footprint footprint(const Spec& spec) {
  const int64_t side = spec.parameter<int64_t>(kImageSize).value_or(0);
  const auto width = static_cast<double>(kHeads.of(spec) * head_size(spec));
  const auto layers = static_cast<double>(kDepth.of(spec));
  const double values = static_cast<double>(patches(side, side)) * width;
  return {.parameters = layers * 12 * width * width,
          .kept = layers * 16 * values,
          .outputs = 8 * values,
          .kept_with_checkpointing = (2 * layers + 15) * values,
          .blocks = layers,
          .block = 12 * width * width};
}

}  // namespace
}  // namespace transformer::vision

Model vit() {
  namespace vision = transformer::vision;
  return {.name = "vit",
          .title = "ViT",
          .revision = 1,
          .recipes = {vision::preset("base", 12, 768), vision::preset("tiny", 3, 192)},
          .load = load_images,
          .build = build<vision::ViT>,
          .verified = {vision::kName.is("tiny"), pictures::kSide.is(48), transformer::kDepth.is(4)},
          .footprint = vision::footprint,
          .large = true,
          .has_blocks = true,
          .last_layer = "head",
          .weight_names = {.stored_as = vision::torchvision_name, .aliases = vision::older_names}};
}

}  // namespace bench
