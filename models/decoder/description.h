// One decoder stands for GPT-2, Llama, Mistral and Qwen. A preset or a config.json fills in its parameters.
#pragma once

#include "transformer.h"

namespace bench::transformer::decoder {

/// What sets a model_type apart, and what transformers takes where its config.json is silent.
struct Family {
  const char* model_type;
  const char* architecture;
  const char* built_in;  // the model that takes its weights as --init
  /// RoPE, RMSNorm and SwiGLU, against GPT-2's table of positions, LayerNorm and GELU.
  bool rotary = true;
  bool biased_qkv = false;
  bool normed_qk = false;
  bool may_bias_attention = false;
  bool may_bias_mlp = false;
  enum class Windows { none, every_layer, later_layers } windows = Windows::none;
  int64_t usual_words = 32000, usual_inner = 11008;
  std::optional<int64_t> usual_key_heads, usual_head_size;
};

inline constexpr std::array<Family, 5> kFamilies = {{
    {.model_type = "gpt2", .architecture = "GPT2LMHeadModel", .built_in = "gpt2", .rotary = false},
    {.model_type = "llama",
     .architecture = "LlamaForCausalLM",
     .built_in = "llama",
     .may_bias_attention = true,
     .may_bias_mlp = true},
    {.model_type = "mistral",
     .architecture = "MistralForCausalLM",
     .built_in = "",
     .windows = Family::Windows::every_layer,
     .usual_inner = 14336,
     .usual_key_heads = 8},
    {.model_type = "qwen2",
     .architecture = "Qwen2ForCausalLM",
     .built_in = "qwen",
     .biased_qkv = true,
     .windows = Family::Windows::later_layers,
     .usual_words = 151936,
     .usual_inner = 22016,
     .usual_key_heads = 32},
    {.model_type = "qwen3",
     .architecture = "Qwen3ForCausalLM",
     .built_in = "qwen",
     .normed_qk = true,
     .may_bias_attention = true,
     .windows = Family::Windows::later_layers,
     .usual_words = 151936,
     .usual_inner = 22016,
     .usual_key_heads = 32,
     .usual_head_size = 128},
}};

/// Null for another model_type.
const Family* find_family(const std::string& model_type);

/// Llama 3.1's, which slows the long waves so that they span a longer context.
struct RopeScaling {
  double factor, low_frequency, high_frequency, first_context;

  static std::optional<RopeScaling> from(const std::string& text);
  std::string text() const;
};

inline const auto kType = shaping(word_parameter(
    "model_type", {{"gpt2"}, {"llama"}, {"mistral"}, {"qwen2"}, {"qwen3"}}, "qwen: qwen2 or qwen3"));
inline const auto kLength = whole_parameter("seq_len", 1, 65536, "Decoders: tokens in a window");
inline const auto kInner =
    shaping(whole_parameter("intermediate_size", 1, 1 << 20, "Decoders: units inside the MLP"));
inline const auto kNormEpsilon =
    shaping(real_parameter("norm_eps", "Decoders: the norms' epsilon [1e-5, or qwen's 1e-6]",
                           [](const Flag& flag) { return flag.positive(); }));
inline const auto kHead =
    shaping(word_parameter("lm_head", {{"tied"}, {"untied"}}, "Decoders: tied to the embedding, or untied"));
inline const auto kPositions =
    shaping(whole_parameter(kPositionsKey, 1, 65536, "gpt2: rows in the table of positions"));
inline const auto kKeyHeads =
    shaping(whole_parameter("num_kv_heads", 1, 1024, "llama, qwen: heads of keys and values"));
inline const auto kHeadSize =
    shaping(whole_parameter("head_dim", 1, 4096, "llama, qwen: a head's size [the width over the heads]"));
inline const auto kBiases = shaping(word_parameter("biases", {{"attention"}, {"mlp"}, {"all"}},
                                                   "llama, qwen: attention, mlp or all [the family's]"));
inline const auto kWindow =
    shaping(whole_parameter("sliding_window", 1, INT32_MAX, "qwen: the tokens that each attends to [all]"));
inline const auto kFullLayers =
    shaping(whole_parameter("max_window_layers", 0, 256, "qwen: first layers without that window [0]"));
inline const auto kPadding = shaping(whole_parameter(
    "pad_token_id", 0, 10'000'000, "llama, qwen: a token whose embedding's lookup is not trained"));
inline const auto kBase =
    shaping(real_parameter("rope_theta", "llama, qwen: the base of the rotary positions",
                           [](const Flag& flag) { return flag.positive(); }));
inline const auto kScaling = shaping(ParameterOf<std::string>{
    {"rope_scaling", "F:L:H:N", "llama, qwen: llama3's factor, low and high frequencies, and first context",
     [](const Flag& flag, const std::string& /*model*/) {
       const std::optional<RopeScaling> scaling = RopeScaling::from(flag.text);
       if (!scaling) throw flag.unfit("four numbers above 0, such as 32:1:4:8192");
       return std::vector<Value>{scaling->text()};
     }}});

inline constexpr double kUsualEpsilon = 1e-5;

struct Description {
  /// Throws Error for parameters that do not go together.
  explicit Description(const Spec& spec);

  const Family& family;
  int64_t layers, width, heads, key_heads, head_size, inner;
  int64_t words;      // 0 where only the data tells
  int64_t length;     // of a window
  int64_t positions;  // the rows of GPT-2's table
  double epsilon, dropout;
  bool tied;
  bool biased_attention, biased_mlp;  // beside the family's own
  std::optional<int64_t> window;
  int64_t full_layers;  // the first ones, which have no window
  std::optional<int64_t> padding;
  double base;
  std::optional<RopeScaling> scaling;
};

struct LinearShape {
  int64_t in, out;
  bool biased;
};
/// Those of a block, in the order in which they run.
std::vector<LinearShape> linear_layers(const Description& d);

// For a Model.
std::shared_ptr<Network> build_decoder(const Spec& spec, const Paths& paths, const Data& data);
WeightNames published_names();
Footprint footprint_of(const Spec& spec);
PeakMemory peak_memory_of(const Spec& spec, int64_t capability);
/// The parameters of any family, or only of those that the `built_in` model takes.
Values shape_in(const io::Config& file, const std::optional<std::string>& built_in);
Values config_of(const Spec& spec);

}  // namespace bench::transformer::decoder
