#include "transformer.h"

namespace bench::transformer {

int64_t head_size(const Spec& spec) {
  if (kWidth.of(spec) % kHeads.of(spec) != 0) {
    throw Error("{} heads do not divide {}'s width of {}; change --num_heads or --hidden_size",
                kHeads.of(spec), spec.model, kWidth.of(spec));
  }
  return kWidth.of(spec) / kHeads.of(spec);
}

Tensor attend_packed(const Tensor& x, const Layer<Linear>& projection, const Layer<Attention>& attention,
                     int64_t size) {
  const auto own = projection->operands();
  ops::Tensors heads = own ? fused_outputs({projection.get()}, *projection, ops::linear_heads, x,
                                           ops::Layers{*own}, size, ops::Tensors(), 0.0, ops::Tensors())
                           : ops::Tensors();
  if (heads.empty()) {
    for (const Tensor& part : projection(x).chunk(3, 2)) heads.push_back(split_heads(part, size));
  }
  return attention(heads[0], heads[1], heads[2]);
}

Tensor chain(const Tensor& x, const Layer<Linear>& linear, const Layer<GELU>& gelu) {
  const auto own = linear->operands();
  const Tensor y =
      own ? fused({linear.get(), gelu.get()}, *linear, ops::linear_gelu, x, *own, gelu->by_tanh) : Tensor();
  return y.defined() ? y : gelu(linear(x));
}

Tensor AddNorm::forward(const Tensor& branch, Tensor* stream) const {
  const Tensor x = stream->defined() ? *stream : branch;
  const Tensor added = stream->defined() ? branch : Tensor();
  const Tensor added_bias = source != nullptr ? source->left_bias() : Tensor();
  if (const auto run = compute.find(ops::add_norm, x, added, added_bias, weight, bias, epsilon)) {
    const ops::Tensors results = run(x, added, added_bias, weight, bias, epsilon);
    *stream = results[0];
    return results[1];
  }
  *stream = added.defined() ? x + added : x;
  if (added_bias.defined()) *stream = *stream + added_bias;
  return bias.defined() ? compute(ops::layer_norm, *stream, weight, bias, epsilon)
                        : compute(ops::rms_norm, *stream, weight, epsilon);
}

}  // namespace bench::transformer
