#pragma once

#include "glue.h"

namespace bench::ops {

inline kernels::LinearShape layer_of(const Tensor& x, const Tensor& weight, kernels::ProductType precision,
                                     kernels::Nonlinearity after = kernels::Nonlinearity::none) {
  return {x.numel() / weight.size(1), weight.size(1), weight.size(0), after, precision};
}

/// Whether the kernels take this linear layer. The bias may be undefined.
inline bool is_layer(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return is_factor(x) && x.dim() >= 2 && is_float32(weight) && weight.dim() == 2 &&
         is_weight(weight, {weight.size(0), x.size(-1)}) &&
         (!bias.defined() || is_weight(bias, {weight.size(0)})) && !is_for_amx(x.numel() * weight.size(0));
}

}  // namespace bench::ops
