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

/// Without a gradient.
torch::Tensor cast_weight(const torch::Tensor& weight, torch::ScalarType type);
/// A matrix's, with rows of zeros up to a multiple of 64. Tensor cores are several times slower on 50,257.
torch::Tensor padded_weight(const torch::Tensor& weight, torch::ScalarType type);

}  // namespace bench::ops
