// BatchNorm's second half, for whatever has found the batch's moments.
#pragma once

#include "glue.h"

namespace bench::ops {

inline constexpr const char* kNormAddRelu = "norm-add-relu";

/// `moments` is 2 x channels.
inline kernels::Moments moments_in(const Tensor& moments) {
  return {floats(moments), floats(moments) + moments.size(1)};
}

bool batch_norm_takes(torch::IntArrayRef shape, const Tensors& state, const Tensor& shortcut,
                      const NormOptions& options);
/// x is channels-last. In training the moments are its own, and move the running ones. Otherwise there are
/// none. If nothing else holds x, its gradient or the result may take its place.
Tensor normalise_batch(const Tensor& x, const Tensor& moments, const Tensors& state, const Tensor& shortcut,
                       const NormOptions& options, bool owns_x = false);

}  // namespace bench::ops
