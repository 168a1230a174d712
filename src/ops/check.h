// Running an implementation and its reference on the same inputs.
#pragma once

#include "bench/ops/op.h"
#include "weight_casts.h"

namespace bench::ops {

using Copy = std::function<Tensor(const Tensor&)>;

/// An op on its own copies of the inputs, forward and backward.
class OpRun {
 public:
  OpRun(const BoundOp& bound, const Copy& copy, torch::DeviceType device,
        std::optional<torch::ScalarType> autocast, bool reference);

  /// The outputs, and for each input its gradient or else its value afterwards. The outputs' gradients are
  /// made by the first call, unless they are given. If it `accumulates`, it adds to the last call's
  /// gradients.
  Tensors operator()(bool accumulates = false);

  Tensors arriving;

 private:
  torch::DeviceType device_;
  std::optional<torch::ScalarType> autocast_;
  bool reference_;
  Tensors inputs_;
  WeightCasts casts_;
  std::function<Tensors(bool)> call_;
};

/// Holds an implementation to its reference, which computes with `exact` copies. One that is on trial, or
/// is nonsmooth under autocast, may be three times as far from that as the reference itself is in the same
/// precision.
Check compare(const Implementation& implementation, const BoundOp& bound, const Target& target,
              const torch::TensorOptions& exact);

}  // namespace bench::ops
