// Products in fp8 by torchao's fastest recipe: one scale for a tensor, worked out at each use.
#pragma once

#include <torch/types.h>

namespace bench::ops {

/// Of inputs and weights, and of gradients.
inline constexpr auto kFp8Values = torch::kFloat8_e4m3fn;
inline constexpr auto kFp8Gradients = torch::kFloat8_e5m2;
/// cuBLAS takes only sizes that are multiples of this.
inline constexpr int64_t kFp8Multiple = 16;

/// A matrix is its values times the float32 beside them.
struct Fp8 {
  torch::Tensor values, inverse_scale;
};

Fp8 to_fp8(const torch::Tensor& matrix, torch::ScalarType type);

/// a b', of dense matrices. Only a forward pass, where `a` is no gradient, sums in cuBLAS's fast way.
torch::Tensor fp8_product(const Fp8& a, const Fp8& b, torch::ScalarType type, const torch::Tensor& bias = {});

/// x weight', in plain LibTorch, forward and backward.
torch::Tensor linear_in_fp8(const torch::Tensor& x, const torch::Tensor& weight);

}  // namespace bench::ops
