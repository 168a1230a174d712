// The built-in decoders, and the one that a Hugging Face model's config.json describes.
#include "description.h"

namespace bench {
namespace transformer::decoder {
namespace {

struct Preset {
  int64_t layers, heads, width, context;
  std::optional<int64_t> vocabulary;  // without one it has the data's, and learns Tiny Shakespeare
  int64_t batch_size, epochs;
  double lr, dropout;
};

/// Each of `more` replaces a default, or adds one.
Recipe recipe_of(const Preset& preset, const std::vector<Default>& more) {
  const bool small = !preset.vocabulary;
  const auto is_vector = [](const std::string& /*name*/, int64_t dimensions) { return dimensions < 2; };
  Recipe recipe{.defaults = {.data = small ? "shakespeare" : "synthetic",
                             .optimizer = "adamw",
                             .batch_size = preset.batch_size,
                             .epochs = preset.epochs},
                .adam_lr = preset.lr,
                .weight_decay = 0,
                .beta2 = small ? 0.99 : 0.95,
                .adamw_decay = 0.1,
                .clip = 1,
                .cpu_warmup = preset.width > 128 ? 2 : 5,
                .cpu_profile_steps = preset.width > 128 ? 4 : 40,
                .verify_batch_size = 2,
                .parameters = {kLength.is(preset.context),
                               kDepth.is(preset.layers),
                               kHeads.is(preset.heads),
                               kWidth.is(preset.width),
                               kDropped.is(preset.dropout),
                               {kVocabulary, small ? Value() : Value(*preset.vocabulary)},
                               {kNormEpsilon},
                               {kHead},
                               {kInner}},
                .groups = {{.takes = is_vector, .weight_decay = 0}},
                .by_step = Recipe::ByStep{100, 0.1}};
  for (const Default& one : more) {
    const auto known = std::ranges::find(recipe.parameters, one.parameter.key(),
                                         [](const Default& other) { return other.parameter.key(); });
    (known != recipe.parameters.end() ? *known : recipe.parameters.emplace_back()) = one;
  }
  return recipe;
}

struct Rotary {
  int64_t key_heads, inner;
  double base;
};

Recipe rotary_recipe(const Preset& preset, const Rotary& rotary, std::vector<Default> more) {
  more.insert(more.begin(), {kKeyHeads.is(rotary.key_heads),
                             kInner.is(rotary.inner),
                             kBase.is(rotary.base),
                             {kScaling},
                             {kHeadSize},
                             {kBiases},
                             {kPadding}});
  return recipe_of(preset, more);
}

Model decoder_model(Model model) {
  model.revision = 1;
  model.reads = Reads::tokens;
  model.metric = "loss";
  model.load = load_tokens;
  model.build = build_decoder;
  model.footprint = footprint_of;
  model.peak_memory = peak_memory_of;
  model.large = model.has_blocks = true;
  model.config_of = config_of;
  model.weight_names = published_names();
  return model;
}

// The columns are layers, heads, width, context, vocabulary, batch, epochs, lr and dropout; then the heads of
// keys, the MLP's width and RoPE's base.
constexpr Preset kTiny{4, 4, 128, 64, {}, 12, 2, 1e-3, 0};

Model gpt2_model() {
  const auto name =
      word_parameter(kPreset, {{"124m"}, {"355m"}, {"mini"}, {"tiny"}}, "gpt2: 124m, 355m, mini or tiny");
  const auto row = [&](const char* word, const Preset& preset) {
    return recipe_of(preset, {name.is(word), {kPositions}});
  };
  return decoder_model({.name = "gpt2",
                        .title = "GPT-2",
                        .aliases = {"gpt-2"},
                        .recipes = {row("124m", {12, 12, 768, 1024, 50257, 8, 5, 6e-4, 0}),
                                    row("355m", {24, 16, 1024, 1024, 50257, 8, 5, 3e-4, 0}),
                                    row("mini", {6, 6, 384, 256, {}, 64, 80, 1e-3, 0.2}), row("tiny", kTiny)},
                        .verified = {name.is("tiny")},
                        .shape_in = [](const io::Config& file) { return shape_in(file, "gpt2"); }});
}

Model llama_model() {
  const auto name =
      word_parameter(kPreset, {{"135m"}, {"1b"}, {"8b"}, {"tiny"}}, "llama: 135m, 1b, 8b or tiny");
  return decoder_model(
      {.name = "llama",
       .title = "Llama",
       .recipes = {rotary_recipe({30, 9, 576, 1024, 49152, 8, 5, 6e-4, 0}, {3, 1536, 1e5}, {name.is("135m")}),
                   rotary_recipe({16, 32, 2048, 2048, 128256, 2, 1, 3e-4, 0}, {8, 8192, 5e5},
                                 {name.is("1b")}),
                   rotary_recipe({32, 32, 4096, 2048, 128256, 2, 1, 3e-4, 0}, {8, 14336, 5e5},
                                 {name.is("8b"), kHead.is("untied"), kScaling.is("8:1:4:8192")}),
                   rotary_recipe(kTiny, {2, 352, 1e4}, {name.is("tiny")})},
       .verified = {name.is("tiny")},
       .shape_in = [](const io::Config& file) { return shape_in(file, "llama"); }});
}

Model qwen_model() {
  const auto name = word_parameter(kPreset, {{"0.5b"}, {"0.6b"}, {"tiny"}}, "qwen: 0.5b, 0.6b or tiny");
  const auto own = [&](const char* word, const char* type, Value head_size = {}) {
    return std::vector<Default>{
        name.is(word), kType.is(type), kNormEpsilon.is(1e-6), {kHeadSize, std::move(head_size)},
        {kWindow},     {kFullLayers}};
  };
  return decoder_model({.name = "qwen",
                        .title = "Qwen",
                        .recipes = {rotary_recipe({24, 14, 896, 1024, 151936, 4, 1, 6e-4, 0}, {2, 4864, 1e6},
                                                  own("0.5b", "qwen2")),
                                    rotary_recipe({28, 16, 1024, 1024, 151936, 4, 1, 6e-4, 0}, {8, 3072, 1e6},
                                                  own("0.6b", "qwen3", int64_t{128})),
                                    rotary_recipe(kTiny, {2, 352, 1e4}, own("tiny", "qwen3"))},
                        .verified = {name.is("tiny")},
                        .shape_in = [](const io::Config& file) { return shape_in(file, "qwen"); }});
}

/// Planning replaces its sizes by the config.json's.
Model hugging_face_model() {
  return decoder_model({.name = "hugging-face",
                        .recipes = {recipe_of({1, 1, 256, 1024, 256, 2, 1, 1e-4, 0}, {{kType},
                                                                                      {kPositions},
                                                                                      {kKeyHeads},
                                                                                      {kBase},
                                                                                      {kScaling},
                                                                                      {kHeadSize},
                                                                                      {kBiases},
                                                                                      {kPadding},
                                                                                      {kWindow},
                                                                                      {kFullLayers}})},
                        .shape_in = [](const io::Config& file) { return shape_in(file, std::nullopt); }});
}

}  // namespace
}  // namespace transformer::decoder

Model gpt2() { return transformer::decoder::gpt2_model(); }
Model llama() { return transformer::decoder::llama_model(); }
Model qwen() { return transformer::decoder::qwen_model(); }
Model hugging_face() { return transformer::decoder::hugging_face_model(); }

}  // namespace bench
