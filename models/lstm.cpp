// The word-level language model of Zaremba, Sutskever and Vinyals (2014).
#include <ATen/autocast_mode.h>

#include "backends.h"
#include "bench/models/fused.h"
#include "layers.h"

namespace bench {
namespace {

/// Stacked LSTMs that carry their state, but not its gradient, from one batch to the next.
struct LSTM : torch::nn::LSTMImpl {
  using LSTMImpl::LSTMImpl;

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): forward is not virtual in LibTorch
  Tensor forward(const Tensor& x) {
    Tensor& state = states[{x.size(1), x.device().type(), x.scalar_type()}];
    if (!state.defined()) state = x.new_zeros({2, options.num_layers(), x.size(1), options.hidden_size()});
    const Tensor before = state.clone();  // the backward pass needs it as it was
    const auto [y, hidden, cell] = fused::in_use != nullptr ? fused::lstm(x, *this, before[0], before[1])
                                                            : library(x, before[0], before[1]);
    state.copy_(torch::stack({hidden.detach(), cell.detach()}));
    return y;
  }

  /// Under autocast cuDNN computes in fp16 whatever was asked for, and oneDNN's LSTM cannot emulate a
  /// precision. Then the layer runs as plain products.
  std::tuple<Tensor, Tensor, Tensor> library(const Tensor& x, const Tensor& hidden, const Tensor& cell) {
    const bool autocast = at::autocast::is_autocast_enabled(x.device().type());
    const WithoutOneDnn one_dnn(autocast);
    const WithoutCuDnn cu_dnn(autocast &&
                              at::autocast::get_autocast_dtype(x.device().type()) != torch::kHalf);
    const auto [y, state] = LSTMImpl::forward(x, std::tuple(hidden, cell));
    return {y, std::get<0>(state), std::get<1>(state)};
  }

  std::map<std::tuple<int64_t, torch::DeviceType, torch::ScalarType>, Tensor> states;  // for each batch size
};

struct LanguageModel : Network {
  LanguageModel(const Spec& spec, const Data& data)
      : window(*spec.num_steps),
        embedding(*this, "embedding", data.classes, *spec.hidden_size),
        dropout1(*this, "dropout1", *spec.dropout),
        lstm(*this, "lstm",
             torch::nn::LSTMOptions(*spec.hidden_size, *spec.hidden_size)
                 .num_layers(*spec.num_layers)
                 .dropout(*spec.num_layers > 1 ? *spec.dropout : 0)),
        dropout2(*this, "dropout2", *spec.dropout),
        fc(*this, "fc", *spec.hidden_size, data.classes) {
    for (const Tensor& parameter : parameters())
      torch::nn::init::uniform_(parameter, -*spec.init_scale, *spec.init_scale);
  }

  /// From batch x window words to window x batch x vocabulary logits.
  Tensor forward(Tensor words) override { return fc(dropout2(lstm(dropout1(embedding(words.t()))))); }

  /// Averaged over the batch and summed over time, which is the scale that lr and the clip assume.
  Tensor loss(const Tensor& outputs, const Tensor& targets) const override {
    const Tensor logits = outputs.flatten(0, 1);
    const Tensor words = targets.t().flatten();
    const Tensor sum = fused::in_use != nullptr
                           ? fused::cross_entropy(logits, words)
                           : torch::cross_entropy_loss(logits, words, {}, at::Reduction::Sum);
    return sum / targets.size(0);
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

  int64_t window;
  Layer<torch::nn::EmbeddingImpl> embedding;
  Layer<torch::nn::DropoutImpl> dropout1;
  Layer<LSTM> lstm;
  Layer<torch::nn::DropoutImpl> dropout2;
  Layer<Linear> fc;
};

Recipe lstm_preset(const char* name, int64_t hidden, int64_t window, double dropout, double init_scale,
                   Recipe::Decay decay, double clip, int64_t epochs) {
  return {.defaults = {.data = "ptb",
                       .preset = name,
                       .hidden_size = hidden,
                       .num_steps = window,
                       .num_layers = 2,
                       .dropout = dropout,
                       .init_scale = init_scale,
                       .vocab_size = 10000,
                       .batch_size = 20,
                       .epochs = epochs,
                       .shuffle = false},
          .sgd_lr = 1,
          .momentum = 0,
          .weight_decay = 0,
          .clip = clip,
          .decay = decay,
          .cpu_warmup = 3,
          .cpu_profile_steps = 24,
          .verify_batch_size = 2};
}

}  // namespace

Model lstm() {
  return {.name = "lstm",
          .title = "LSTM",
          .revision = 1,
          .reads = Reads::text,
          .metric = "perplexity",
          .recipes = {lstm_preset("medium", 650, 35, 0.5, 0.05, {6, 0.8}, 5, 39),
                      lstm_preset("small", 200, 20, 0, 0.1, {4, 0.5}, 5, 13),
                      lstm_preset("large", 1500, 35, 0.65, 0.04, {14, 1 / 1.15}, 10, 55)},
          .load = load_text,
          .build = build<LanguageModel>};
}

}  // namespace bench
