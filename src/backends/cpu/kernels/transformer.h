// The kernels of a transformer, beside its linear layers and its loss.
#pragma once

#include "kernels.h"

namespace bench::kernels {

// ---- Attention

/// batch x heads x tokens x size, where only the last is dense.
struct Heads {
  float* values;
  int64_t batch_stride, head_stride, token_stride;

  float* at(int64_t sample, int64_t head, int64_t token = 0) const {
    return values + sample * batch_stride + head * head_stride + token * token_stride;
  }
};

struct AttentionShape {
  int64_t batch, heads, tokens, size;
  int64_t key_heads, key_tokens;  // several heads of queries may share one of keys and values
  bool causal;
  ProductType precision = ProductType::fp32;
  Dropout dropout{};  // of the weights, whose rows are counted through the batch
  Heads mask{};       // if it has values, a row for each query that is added to its scores
};

struct AttentionInputs {
  Heads queries, keys, values;
};

/// `softmax` is batch x heads x tokens x 2, and gets what the backward pass needs to work a row's weights out
/// again.
void attention_forward(const Pool& pool, const AttentionShape& shape, const AttentionInputs& inputs,
                       const Heads& y, float* softmax);
/// The gradients of keys and values have a head for each of the queries', which the caller is to sum. Unless
/// it is null, `dmask` gets the mask's, as batch x heads x tokens x keys. That needs a shape that is not
/// causal.
void attention_backward(const Pool& pool, const AttentionShape& shape, const AttentionInputs& inputs,
                        const Heads& y, const float* softmax, const Heads& dy,
                        const AttentionInputs& gradients, float* dmask = nullptr);

// ---- Rotary positions, with tokens x size cosines and sines

struct RopeShape {
  int64_t batch, heads, tokens, size;
  bool backward;  // then x is the gradient of y, and y that of x
};

void rope(const Pool& pool, const RopeShape& shape, const Heads& x, const float* cosines, const float* sines,
          const Heads& y);

// ---- LayerNorm of each row, or without a bias RMSNorm

struct RowNorm {
  int64_t rows, width;
  const float* weight;
  const float* bias;
  float epsilon;
};

/// Normalises x, or with a branch their sum, which then goes to `sum`. `moments` is rows x 2, for the
/// backward pass.
void row_norm_forward(const Pool& pool, const RowNorm& norm, const float* x, const float* branch, float* sum,
                      float* y, float* moments);
/// x is what was normalised. `dsum`, unless null, is the gradient that it has from elsewhere.
void row_norm_backward(const Pool& pool, const RowNorm& norm, const float* x, const float* moments,
                       const float* dy, const float* dsum, float* dx, float* dweight, float* dbias);

// ---- y = SiLU(gate) up, where gate and up are linear layers on x

/// One of those two.
struct Branch {
  Weight weight;
  const float* bias;  // may be null, as may the gradients
  float* slopes;      // y's derivatives by it, which the forward pass leaves for the backward pass
  float* dweight = nullptr;
  float* dbias = nullptr;
  LowRank lora;
};

void swiglu_forward(const Pool& pool, const LinearShape& shape, const float* x, const Branch& gate,
                    const Branch& up, float* y);
void swiglu_backward(const Pool& pool, const LinearShape& shape, const float* x, const Branch& gate,
                     const Branch& up, const float* dy, float* dx);

}  // namespace bench::kernels
