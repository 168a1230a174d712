// The word-level language model of Zaremba, Sutskever and Vinyals (2014).
#include "layers.h"

namespace bench {
namespace {

const auto kSize =
    word_parameter(kPreset, {{"small"}, {"medium"}, {"large"}}, "lstm: small, medium or large");
const auto kHidden = shaping(whole_parameter("hidden_size", 1, 65536, "Units in a layer"));
const auto kWindow = whole_parameter("num_steps", 1, 65536, "lstm: words in a window");
const auto kLayers = shaping(whole_parameter("num_layers", 1, 256, "Layers"));
const auto kWords = whole_parameter("vocab_size", 3, 10'000'000, "The most words or tokens to tell apart");
const auto kDropout = real_parameter("dropout", "The share of values dropped", share_below_one);
const auto kInitScale =
    real_parameter("init_scale", "lstm: weights start within X of 0", [](const Flag& flag) {
      if (flag.positive() > 1e6) throw flag.unfit("at most 1e6");
      return flag.positive();
    });

/// Stacked LSTMs that carry their state, but not its gradient, from one batch to the next.
struct LSTM : torch::nn::LSTMImpl, ops::UsesOps {
  using LSTMImpl::LSTMImpl;

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): forward is not virtual in LibTorch
  Tensor forward(const Tensor& x) {
    Tensor& state = states[{part, x.size(1), x.device().type(), x.scalar_type()}];
    if (!state.defined()) state = x.new_zeros({2, options.num_layers(), x.size(1), options.hidden_size()});
    const Tensor before = state.clone();  // the backward pass needs it as it was
    const ops::Tensors outputs =
        compute.offers(&ops::lstm_layer)
            ? layer_by_layer(x, before)
            : compute(ops::lstm, x, {before[0], before[1]}, all_weights(), options.dropout(), is_training());
    state.copy_(torch::stack({outputs[1], outputs[2]}));
    return outputs[0];
  }

  /// So that no trial has dropout in it, whose draws it could not repeat.
  ops::Tensors layer_by_layer(Tensor x, const Tensor& before) const {
    const ops::Tensors weights = all_weights();
    ops::Tensors hidden;
    ops::Tensors cells;
    for (int64_t layer = 0; layer < options.num_layers(); ++layer) {
      if (layer > 0) x = torch::dropout(x, options.dropout(), is_training());
      const auto own = weights.begin() + 4 * layer;
      const ops::Tensors outputs =
          compute(ops::lstm_layer, x, before.select(1, layer).unbind(), {own, own + 4});
      x = outputs[0];
      hidden.push_back(outputs[1]);
      cells.push_back(outputs[2]);
    }
    return {x, torch::stack(hidden), torch::stack(cells)};
  }

  int64_t part = 0;  // of the step
  std::map<std::tuple<int64_t, int64_t, torch::DeviceType, torch::ScalarType>, Tensor>
      states;  // by part and batch size
};

struct LanguageModel : Network {
  LanguageModel(const Spec& spec, const Data& data)
      : window(kWindow.of(spec)),
        embedding(*this, "embedding", data.classes, kHidden.of(spec)),
        dropout1(*this, "dropout1", kDropout.of(spec)),
        lstm(*this, "lstm",
             torch::nn::LSTMOptions(kHidden.of(spec), kHidden.of(spec))
                 .num_layers(kLayers.of(spec))
                 .dropout(kLayers.of(spec) > 1 ? kDropout.of(spec) : 0)),
        dropout2(*this, "dropout2", kDropout.of(spec)),
        fc(*this, "fc", kHidden.of(spec), data.classes) {
    for (const Tensor& parameter : parameters())
      torch::nn::init::uniform_(parameter, -kInitScale.of(spec), kInitScale.of(spec));
  }

  /// From batch x window words to window x batch x vocabulary logits.
  Tensor forward(Tensor words) override { return fc(dropout2(lstm(dropout1(embedding(words.t()))))); }

  /// Averaged over the batch and summed over time, which is the scale that lr and the clip assume.
  Tensor loss(const Tensor& outputs, const Tensor& targets) const override {
    return compute(ops::cross_entropy, outputs.flatten(0, 1), targets.t().flatten()) / targets.size(0);
  }

  Tensor score(const Tensor& outputs, const Tensor& /*targets*/) const override {
    return outputs.new_zeros({}, torch::kFloat);
  }
  double metric(double loss, double /*score*/) const override {
    return std::exp(loss / static_cast<double>(window));
  }

  void begin_pass() override {
    for (const auto& [key, state] : lstm->states) state.zero_();
  }

  void begin_part(int64_t index) override { lstm->part = index; }

  int64_t window;
  Layer<torch::nn::EmbeddingImpl> embedding;
  Layer<Dropout> dropout1;
  Layer<LSTM> lstm;
  Layer<Dropout> dropout2;
  Layer<Linear> fc;
};

Recipe lstm_preset(const char* name, int64_t hidden, int64_t window, double dropout, double init_scale,
                   Recipe::Decay decay, double clip, int64_t epochs) {
  return {.defaults = {.data = "ptb", .batch_size = 20, .epochs = epochs, .shuffle = false},
          .sgd_lr = 1,
          .momentum = 0,
          .weight_decay = 0,
          .clip = clip,
          .decay = decay,
          .cpu_warmup = 3,
          .cpu_profile_steps = 24,
          .verify_batch_size = 2,
          .parameters = {kSize.is(name), kHidden.is(hidden), kWindow.is(window), kLayers.is(2),
                         kDropout.is(dropout), kInitScale.is(init_scale), kWords.is(10000)}};
}

}  // namespace

Model lstm() {
  return {
      .name = "lstm",
      .title = "LSTM",
      .revision = 1,
      .reads = Reads::text,
      .metric = "perplexity",
      .recipes = {lstm_preset("medium", 650, 35, 0.5, 0.05, {6, 0.8}, 5, 39),
                  lstm_preset("small", 200, 20, 0, 0.1, {4, 0.5}, 5, 13),
                  lstm_preset("large", 1500, 35, 0.65, 0.04, {14, 1 / 1.15}, 10, 55)},
      .load = load_text,
      .build = build<LanguageModel>,
      .verified = {kSize.is("small")},
      .bf16_gpu_note = Note{"lstm_without_cudnn",
                            "in bf16 the LSTM runs a product for each word, since cuDNN's would compute in "
                            "fp16; fp16 and fp32 use cuDNN",
                            true}};
}

}  // namespace bench
