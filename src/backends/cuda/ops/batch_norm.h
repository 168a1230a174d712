// What the ops with a BatchNorm share.
#pragma once

#include "launch.h"

namespace bench::ops {

/// One BatchNorm's tensors, as its backward pass saves them: x, the weight, the bias, the mean and the
/// variance.
inline constexpr size_t kNormTensors = 5;
/// In training this takes the batch's moments, and moves the running ones. The backward pass takes the
/// moments to be x's own.
Tensors norm_tensors(const Tensor& x, const Tensors& state, const NormOptions& options);

/// A BatchNorm's gradients: of x, and the totals that are those of its bias and its weight.
struct NormGradients {
  explicit NormGradients(const Tensor& room) : dx(room), totals(float_buffer(room, {2, room.size(1)})) {}
  /// One for each of its tensors.
  Tensors list() const { return {dx, totals[1], totals[0], {}, {}}; }

  Tensor dx, totals;
};

/// With `writes_dx`, the kernel is the last of the backward pass.
gpu::Normalised normalised(Launch& launch, torch::TensorList tensors, double epsilon,
                           const NormGradients* gradients = nullptr, bool writes_dx = false);

bool batch_norm_fits(const Tensor& x, const Tensors& state, const Tensor& shortcut,
                     const NormOptions& options);

}  // namespace bench::ops
