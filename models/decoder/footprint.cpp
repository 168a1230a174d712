#include "bench/results/traits.h"
#include "description.h"

namespace bench::transformer::decoder {

std::vector<LinearShape> linear_layers(const Description& d) {
  if (!d.family.rotary)
    return {{d.width, 3 * d.width, true},
            {d.width, d.width, true},
            {d.width, d.inner, true},
            {d.inner, d.width, true}};
  const LinearShape queries{d.width, d.heads * d.head_size, d.family.biased_qkv || d.biased_attention};
  const LinearShape keys{d.width, d.key_heads * d.head_size, queries.biased};
  const LinearShape attended{queries.out, d.width, d.biased_attention};
  const LinearShape widened{d.width, d.inner, d.biased_mlp};
  return {queries, keys, keys, attended, widened, widened, {d.inner, d.width, d.biased_mlp}};
}

Footprint footprint_of(const Spec& spec) {
  constexpr double kLogitsAtOnce = 1 << 25;  // the least that the tuned engine's loss takes in one chunk
  const Description d(spec);
  const bool rotary = d.family.rotary;
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double width = real(d.width);
  const double inner = real(d.inner);
  const double queries = real(d.heads * d.head_size);
  const double keys = real(d.key_heads * d.head_size);
  const double layers = real(d.layers);
  const double tokens = real(d.length);

  double matrices = 0;
  double biases = 0;
  double sides = 0;  // the inputs and outputs of a block's linear layers
  for (const auto& [in, out, biased] : linear_layers(d)) {
    matrices += real(in * out);
    biases += biased ? real(out) : 0;
    sides += real(in + out);
  }
  const double norm = rotary ? width : 2 * width;
  const double vectors =
      norm + layers * (2 * norm + biases + (d.family.normed_qk ? 2 * real(d.head_size) : 0));

  // Of a token. What is in float32 in any precision counts for as many values as it has room for.
  const double wide = 4 / activation_bytes(spec);
  const bool fuses_gate = spec.tuned();
  const double block = 2 * (1 + wide) * width + 2 * (queries + keys) +
                       (!rotary      ? 2
                        : fuses_gate ? 3
                                     : 4) *
                           inner +
                       (d.family.normed_qk ? wide * (queries + keys) : 0) +
                       real(spec.lora) * (rotary ? 7 : 4);
  const double block_inputs = (layers * (1 + wide) - 1) * width;

  // Without chunks, the loss has the logits in float32, and their gradient.
  const double logits = tokens * real(d.words);
  const bool chunked = spec.tuned() && traits_of(spec).trains;
  const double loss = chunked ? std::min(logits, kLogitsAtOnce / rank_samples(spec)) : 2 * wide * logits;
  return {.parameters = layers * matrices + vectors + width * real((d.tied ? 1 : 2) * d.words + d.positions),
          .kept = tokens * layers * block + loss,
          .outputs = logits,
          .kept_with_checkpointing = tokens * block_inputs + std::max(tokens * block, loss),
          .vectors = vectors,
          .adapters = layers * sides * real(spec.lora),
          .blocks = layers,
          .block = matrices,
          .block_flops = 2 * tokens * layers * matrices,
          .attention_flops = 4 * tokens * tokens * layers * queries,
          .output_flops = 2 * logits * width};
}

}  // namespace bench::transformer::decoder
