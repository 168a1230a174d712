#include "transformer.h"

namespace bench::transformer {

int64_t head_size(const Spec& spec) {
  if (kWidth.of(spec) % kHeads.of(spec) != 0) {
    throw Error("{} heads do not divide {}'s width of {}; change --num_heads or --hidden_size",
                kHeads.of(spec), spec.model, kWidth.of(spec));
  }
  return kWidth.of(spec) / kHeads.of(spec);
}

Tensor chain(const Tensor& x, const Layer<Linear>& linear, const Layer<GELU>& gelu) {
  const auto own = linear->operands();
  const Tensor y = own ? fused({linear.get(), gelu.get()}, *linear, ops::linear_gelu, x, own->weight,
                               own->bias, gelu->by_tanh)
                       : Tensor();
  return y.defined() ? y : gelu(linear(x));
}

Tensor AddNorm::forward(const Tensor& branch, Tensor* stream) const {
  const Tensor x = stream->defined() ? *stream : branch;
  const Tensor added = stream->defined() ? branch : Tensor();
  if (const auto run = compute.find(ops::add_norm, x, added, weight, bias, epsilon)) {
    const ops::Tensors results = run(x, added, weight, bias, epsilon);
    *stream = results[0];
    return results[1];
  }
  *stream = added.defined() ? x + added : x;
  return bias.defined() ? compute(ops::layer_norm, *stream, weight, bias, epsilon)
                        : compute(ops::rms_norm, *stream, weight, epsilon);
}

std::optional<StepOutput> Decoder::fused_step(const Tensor& tokens, const Tensor& targets) {
  if (!compute.offers(&ops::linear_cross_entropy)) return std::nullopt;
  const auto [head, weight] = output_layer();
  const Tensor x = features(tokens);
  const Tensor sum =
      fused({head.get()}, *this, ops::linear_cross_entropy, x.flatten(0, 1), weight, targets.flatten());
  const Tensor logits = sum.defined() ? Tensor() : head(x, weight);
  announce_phase("loss");
  return StepOutput{logits, sum.defined() ? sum / targets.numel() : loss(logits, targets)};
}

void Decoder::start_weights() {
  for (const auto& item : named_parameters()) {
    if (item->dim() > 1) torch::nn::init::normal_(*item, 0, kDeviation);
    if (item.key().ends_with(".bias")) torch::nn::init::zeros_(*item);
  }
}

WeightNames::Aliases tied_head(const Network& decoder, const std::string& embedding) {
  if (decoder.named_parameters().contains("lm_head.weight")) return {};
  return {{"lm_head.weight", embedding}};
}

Recipe decoder_recipe(const Default& name, const DecoderPreset& preset) {
  const bool small = !preset.vocabulary;
  const auto is_vector = [](const std::string& /*name*/, int64_t dimensions) { return dimensions < 2; };
  return {.defaults = {.data = small ? "shakespeare" : "synthetic",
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
          .parameters = {name,
                         kLength.is(preset.context),
                         kDepth.is(preset.layers),
                         kHeads.is(preset.heads),
                         kWidth.is(preset.width),
                         kDropped.is(preset.dropout),
                         {kVocabulary, small ? Value() : Value(*preset.vocabulary)},
                         {kNormEpsilon},
                         {kHead}},
          .groups = {{.takes = is_vector, .weight_decay = 0}},
          .by_step = Recipe::ByStep{100, 0.1}};
}

Footprint decoder_footprint(const Spec& spec, const Footprint& layer) {
  const auto words = static_cast<double>(spec.parameter<int64_t>(kVocabulary.key()).value_or(0));
  const auto layers = static_cast<double>(kDepth.of(spec));
  const auto tokens = static_cast<double>(kLength.of(spec));
  return {.parameters = layers * layer.parameters +
                        (is_tied(spec) ? 1 : 2) * words * static_cast<double>(kWidth.of(spec)),
          .kept = tokens * (layers * layer.kept + 2 * words),  // the logits and their gradient
          .outputs = tokens * words,
          .kept_with_checkpointing = tokens * ((2 * layers - 1) * static_cast<double>(kWidth.of(spec)) +
                                               std::max(layer.kept, 2 * words))};
}

}  // namespace bench::transformer
