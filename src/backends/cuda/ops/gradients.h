// In a plain backward pass, an op puts its weights' gradients into their .grad() itself, and leaves autograd
// none. So a product or a kernel can add to what is there, from an earlier batch or a tied layer, without a
// pass of its own. Several weights count as one, with their rows joined.
#pragma once

#include "launch.h"

namespace bench::ops {

/// If not, as under autograd::grad or for a weight that is computed, their gradients go to autograd.
bool writes_gradients(torch::TensorList weights);

/// Their gradients so far, to be added to, if those lie side by side in a tensor of that many rows.
Tensor held_gradient(torch::TensorList weights, int64_t rows);

/// Gives each weight its rows of the gradient, and returns what is left to autograd. Nothing is, if the
/// gradient is undefined.
Tensors hand_over(torch::TensorList weights, const Tensor& gradient);

/// dy' x, in that type, from matrices with a row for each sample; or added to `sum`, if that is defined.
Tensor weight_product(const Tensor& dy, const Tensor& x, torch::ScalarType type, Tensor sum = {});

/// The same as the weights' gradient, and handed over. Both matrices may have further columns of zeros.
Tensors weight_gradients(torch::TensorList weights, const Tensor& dy, const Tensor& x);

/// The sums down a kernel's columns, as gradients of vectors.
class VectorGradients {
 public:
  /// For each of the kernel's sums, the vectors that it is the gradient of. They may be none, or frozen.
  VectorGradients(const Tensor& beside, int64_t slices, int64_t columns, std::vector<Tensors> owners);

  /// Has that sum made, though it has no owners.
  Tensor request(size_t part);
  gpu::ColumnSums arguments(Launch& launch) const;
  /// After the launch. As hand_over().
  Tensors finish(size_t part) const {
    return hand_over(owners_[part], adds_[part] ? Tensor() : totals_[part]);
  }

 private:
  Tensor beside_;
  int64_t slices_, columns_;
  std::vector<Tensors> owners_;
  Tensors totals_;
  std::vector<bool> adds_;
};

/// The sums of a matrix's columns, as the gradient of these.
Tensors column_sums(const Tensors& vectors, const Tensor& matrix);

inline Tensors list_of(const Tensor& tensor) { return tensor.defined() ? Tensors{tensor} : Tensors(); }
inline Tensor first_of(const Tensors& tensors) { return tensors.empty() ? Tensor() : tensors[0]; }
inline void append(Tensors& all, const Tensors& more) { all.insert(all.end(), more.begin(), more.end()); }

}  // namespace bench::ops
