#pragma once

#include "glue.h"

namespace bench::ops {

inline kernels::LinearShape layer_of(const Tensor& x, const Tensor& weight, kernels::ProductType precision,
                                     kernels::Nonlinearity after = kernels::Nonlinearity::none) {
  return {x.numel() / weight.size(1), weight.size(1), weight.size(0), after, precision};
}

inline kernels::Weight stored(const Tensor& weight) {
  using kernels::ValueType;
  const torch::ScalarType type = weight.scalar_type();
  return {weight.data_ptr(), type == torch::kFloat  ? ValueType::fp32
                             : type == torch::kHalf ? ValueType::fp16
                                                    : ValueType::bf16};
}

/// Whether the kernels take this linear layer.
inline bool is_layer(const Tensor& x, const LinearParts& layer) {
  return is_factor(x) && x.dim() >= 2 && is_layer_for(x, layer) && !layer.fp8 &&
         !is_for_amx(x.numel() * layer.weight.size(0));
}

}  // namespace bench::ops
