// A bias-free MLP in one kernel: a block of the batch goes through all layers, and back, while it is in
// cache.
#pragma once

#include <vector>

#include "bench/ops/activation.h"
#include "kernels.h"

namespace bench::kernels {

using ops::Activation;

struct Mlp {
  int64_t batch;
  std::vector<int64_t> widths;        // the input's, each hidden layer's, and the output's
  std::vector<const float*> weights;  // each out x in
  Activation activation;              // after every layer but the last
  ProductType precision = ProductType::fp32;
  bool laplacian = false;  // the batch's rows come in fours: values, two slopes and a Laplacian
  /// Unless it is null, mlp_forward leaves each hidden layer's activations here in turn, for mlp_backward.
  float* kept = nullptr;
};

struct MlpGradients {
  float* x;  // may be null
  std::vector<float*> weights;
};

void mlp_forward(const Pool& pool, const Mlp& mlp, const float* x, float* y);

/// Unless they were kept, it works the activations out again. In narrow layers that costs less than fetching
/// them.
void mlp_backward(const Pool& pool, const Mlp& mlp, const float* x, const float* dy,
                  const MlpGradients& gradients);

/// The outputs, their mean squared error against `targets`, and that error's gradients, in one pass.
double mlp_regress(const Pool& pool, const Mlp& mlp, const float* x, const float* targets, float* y,
                   const MlpGradients& gradients);

}  // namespace bench::kernels
