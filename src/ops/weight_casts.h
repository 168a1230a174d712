#pragma once

#include <torch/types.h>

#include "bench/base/scoped.h"

namespace bench::ops {

/// While it lasts, the casts of these weights are kept from step to step. Whoever changes a weight without
/// LibTorch's knowing must change its cast too, as the fused update does.
class WeightCasts : Uncopyable {
 public:
  explicit WeightCasts(const std::vector<torch::Tensor>& weights = {});
  ~WeightCasts();
  void add(const torch::Tensor& weight);
  /// set_data() and Module::to() free a weight's cast, to which a graph may still write.
  bool intact() const;

 private:
  std::vector<torch::Tensor> weights_;
};

bool keeps_cast(const torch::Tensor& weight);
/// Undefined until something has asked for a cast of it.
torch::Tensor kept_cast(const torch::Tensor& weight);

/// Their rows one after another, as a view. Undefined unless they lie so in memory.
torch::Tensor side_by_side(torch::TensorList parts);
/// The same, or else a copy. None of these below has a gradient.
torch::Tensor joined(torch::TensorList parts);
/// A copy in that type and shape, with zeros beyond the matrix; or the matrix, if it has those.
torch::Tensor padded(const torch::Tensor& matrix, torch::IntArrayRef shape, torch::ScalarType type);

/// The weights joined, in that type. From the first such call on, their kept casts lie side by side.
torch::Tensor cast_weights(torch::TensorList weights, torch::ScalarType type);
/// With rows of zeros up to a multiple of 64, or of 8 below that. Tensor cores are several times slower on
/// 50,257.
torch::Tensor padded_weights(torch::TensorList weights, torch::ScalarType type);

}  // namespace bench::ops
