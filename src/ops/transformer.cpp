// The references and examples of the transformers' ops.
#include <ATen/SDPBackend.h>

#include "bench/ops/ops.h"
#include "examples.h"

namespace bench::ops {
namespace {

Tensor attend(const Tensor& queries, const Tensor& keys, const Tensor& values,
              const std::optional<Tensor>& mask, bool causal, double dropout) {
  const int64_t sharers = queries.size(1) / keys.size(1);
  // On a GPU in float32 the only fast kernel cannot share keys, and copies of them cost far less than the
  // slow one.
  if (sharers > 1 &&
      at::_fused_sdp_choice(queries, keys, values, mask, dropout, causal, {}, /*enable_gqa=*/true) ==
          static_cast<int64_t>(at::SDPBackend::math)) {
    const auto copies = [&](const Tensor& x) {
      return x.unsqueeze(2).expand({-1, -1, sharers, -1, -1}).flatten(1, 2);
    };
    return at::scaled_dot_product_attention(queries, copies(keys), copies(values), mask, dropout, causal);
  }
  return at::scaled_dot_product_attention(queries, keys, values, mask, dropout, causal, {},
                                          /*enable_gqa=*/sharers > 1);
}

Tensor plain_attention(const Tensor& queries, const Tensor& keys, const Tensor& values, const bool& causal,
                       const double& dropout) {
  return attend(queries, keys, values, {}, causal, dropout);
}

/// Laid out as a projection leaves them.
Tensor drawn_heads(int64_t heads, torch::ScalarType type = product_type()) {
  return torch::randn({2, 9, heads, 8}, type).transpose(1, 2).requires_grad_();
}

Tensor plain_rope(const Tensor& x, const Tensor& cosines, const Tensor& sines) {
  const Tensors halves = x.chunk(2, -1);
  return (x * cosines + torch::cat({-halves[1], halves[0]}, -1) * sines).to(x.dtype());
}

Tensors plain_add_norm(const Tensor& x, const Tensor& branch, const Tensor& branch_bias, const Tensor& weight,
                       const Tensor& bias, const double& epsilon) {
  Tensor sum = branch.defined() ? x + branch : x;
  if (branch_bias.defined()) sum = sum + branch_bias;
  return {sum, bias.defined() ? layer_norm.reference(sum, weight, bias, epsilon)
                              : rms_norm.reference(sum, weight, epsilon)};
}

Examples<Tensor, Tensor, Tensor, Tensor, Tensor, double> sums_and_norms() {
  return {{drawn({2, 5, 264}), drawn_product({2, 5, 264}), {}, drawn({264}), drawn({264}), 1e-5},
          {drawn({7, 21}), drawn_product({7, 21}), {}, drawn({21}), {}, 1e-2},
          {drawn({3, 24}), {}, {}, drawn({24}), drawn({24}), 1e-5},
          {drawn({5, 40}), drawn({5, 40}), {}, drawn({40}), {}, 1e-5},
          {drawn({9, 24}), drawn_product({9, 24}), drawn({24}), drawn({24}), drawn({24}), 1e-5}};
}

}  // namespace

const decltype(attention) attention = {plain_attention, [] {
                                         return Examples<Tensor, Tensor, Tensor, bool, double>{
                                             {drawn_heads(3), drawn_heads(3), drawn_heads(3), false, 0},
                                             {drawn_heads(4), drawn_heads(2), drawn_heads(2), true, 0}};
                                       }};
const decltype(masked_attention) masked_attention = {
    [](const Tensor& queries, const Tensor& keys, const Tensor& values, const Tensor& mask,
       const double& dropout) { return attend(queries, keys, values, mask, /*causal=*/false, dropout); },
    [] {
      return Examples<Tensor, Tensor, Tensor, Tensor, double>{
          {drawn_heads(4), drawn_heads(2), drawn_heads(2), drawn_product({9, 9}).detach(), 0},
          {drawn_heads(3), drawn_heads(3), drawn_heads(3), torch::randn({2, 1, 1, 9}, product_type()), 0},
          {drawn_heads(3), drawn_heads(3), drawn_heads(3), drawn_product({1, 3, 9, 9}), 0}};
    }};
const decltype(layer_norm) layer_norm = {
    [](const Tensor& x, const Tensor& weight, const Tensor& bias, const double& epsilon) {
      return torch::layer_norm(x, weight.sizes(), weight, bias, epsilon);
    },
    [] {
      return Examples<Tensor, Tensor, Tensor, double>{{drawn({2, 5, 24}), drawn({24}), drawn({24}), 1e-5}};
    }};
const decltype(rms_norm) rms_norm = {
    [](const Tensor& x, const Tensor& weight, const double& epsilon) {
      return torch::rms_norm(x, weight.sizes(), weight, epsilon);
    },
    [] { return Examples<Tensor, Tensor, double>{{drawn({2, 5, 24}), drawn({24}), 1e-5}}; }};
const decltype(add_norm) add_norm = {plain_add_norm, sums_and_norms};
const decltype(embedding) embedding = {
    [](const Tensor& tokens, const Tensor& table, const int64_t& padding) {
      const Tensor x = torch::embedding(table, tokens, padding);
      return x.element_size() == 2 ? x.to(torch::kFloat) : x;
    },
    [] { return Examples<Tensor, Tensor, int64_t>{{torch::randint(7, {3, 100}), drawn({9, 20}), 2}}; }};
const decltype(gelu) gelu = {
    [](const Tensor& x, const bool& by_tanh) { return torch::gelu(x, by_tanh ? "tanh" : "none"); },
    [] { return Examples<Tensor, bool>{{drawn({2, 5, 24}), true}, {drawn({3, 7}), false}}; }};
const decltype(swiglu) swiglu = {
    [](const Tensor& gate, const Tensor& up) { return torch::silu(gate) * up; },
    [] { return Examples<Tensor, Tensor>{{drawn_product({2, 5, 23}), drawn_product({2, 5, 23})}}; }};
const decltype(rope) rope = {plain_rope, [] {
                               const Tensor angles = 6 * torch::rand({9, 4}).repeat({1, 2});
                               return Examples<Tensor, Tensor, Tensor>{
                                   {drawn_heads(3), angles.cos(), angles.sin()},
                                   {drawn_heads(2, torch::kFloat), angles.cos(), angles.sin()}};
                             }};

}  // namespace bench::ops
