// What the decoder and ViT share.
#pragma once

#include "layers.h"

namespace bench::transformer {

inline const auto kDepth = shaping(whole_parameter("num_layers", 1, 256, "Layers"));
inline const auto kHeads = shaping(whole_parameter("num_heads", 1, 1024, "Heads of attention"));
inline const auto kWidth = shaping(whole_parameter("hidden_size", 1, 65536, "Units in a layer"));
inline const auto kVocabulary =
    shaping(whole_parameter("vocab_size", 3, 10'000'000, "The most words or tokens to tell apart"));
inline const auto kDropped = real_parameter("dropout", "The share of values dropped", share_below_one);

/// Throws Error unless the heads divide the width.
int64_t head_size(const Spec& spec);

/// From batch x tokens x width to batch x heads x tokens x size.
inline Tensor split_heads(const Tensor& x, int64_t size) {
  return x.unflatten(2, {-1, size}).transpose(1, 2);
}

/// Takes split heads, and gives batch x tokens x width.
struct Attention : torch::nn::Module, ops::UsesOps {
  Attention(bool looks_back_only, double dropped) : causal(looks_back_only), dropout(dropped) {}

  /// A `mask` is added to the scores, in place of the causal one.
  Tensor forward(const Tensor& queries, const Tensor& keys, const Tensor& values,
                 const Tensor& mask = {}) const {
    const double dropped = is_training() ? dropout : 0;
    const Tensor y = mask.defined() ? compute(ops::masked_attention, queries, keys, values, mask, dropped)
                                    : compute(ops::attention, queries, keys, values, causal, dropped);
    return y.transpose(1, 2).flatten(2);
  }

  bool causal;
  double dropout;
};

/// From one projection that holds the queries, the keys and the values side by side.
Tensor attend_packed(const Tensor& x, const Layer<Linear>& projection, const Layer<Attention>& attention,
                     int64_t size);

struct GELU : torch::nn::Module, ops::UsesOps {
  explicit GELU(bool approximate) : by_tanh(approximate) {}
  Tensor forward(const Tensor& x) const { return compute(ops::gelu, x, by_tanh); }

  bool by_tanh;
};

/// One op where the tuned engine has it.
Tensor chain(const Tensor& x, const Layer<Linear>& linear, const Layer<GELU>& gelu);

/// Adds a block's branch to the residual stream, and normalises the sum. So that these can be one op, a block
/// leaves its last branch for the next norm to add. The stream starts undefined.
struct AddNorm : torch::nn::Module, ops::UsesOps {
  /// Without a bias it is RMSNorm.
  AddNorm(int64_t width, double added, bool biased = true)
      : Module(biased ? "LayerNorm" : "RMSNorm"),
        epsilon(added),
        weight(register_parameter("weight", torch::ones({width}))),
        bias(biased ? register_parameter("bias", torch::zeros({width})) : Tensor()) {}

  Tensor forward(const Tensor& branch, Tensor* stream) const;

  double epsilon;
  Tensor weight, bias;
  const Linear* source = nullptr;  // whose output is the branch, as it comes
};

/// Tells each norm which layer feeds it. `links` gives a block's first norm, the layer that ends its first
/// branch, and the same for the second.
template <class Block, class Links>
void link_norms(const Stack<Block>& blocks, AddNorm& last, Links links) {
  Linear* before = nullptr;
  const auto link = [&](AddNorm* norm, Linear* next) {
    if (before != nullptr) before->feeds_norm = true;
    norm->source = std::exchange(before, next);
  };
  for (const Layer<Block>& block : blocks.layers) {
    const auto [first_norm, first_end, second_norm, second_end] = links(*block);
    link(first_norm, first_end);
    link(second_norm, second_end);
  }
  link(&last, nullptr);
}

}  // namespace bench::transformer
