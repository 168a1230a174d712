#pragma once

#include "gradients.h"

namespace bench::ops {

enum class After : int64_t { nothing, relu, exact_gelu, tanh_gelu };

struct ProductOptions {
  After after = After::nothing;
  bool sums_biases = true;   // or else the op that follows gives their gradients
  bool leaves_gaps = false;  // between its rows, where it was padded
};

/// The layers' outputs side by side, from one product.
Tensor product(const Tensor& x, const Layers& layers, const ProductOptions& options = {});
/// Whether that takes them.
bool is_product(const Tensor& x, const Layers& layers);

inline Implementation as_layer(Implementation one) {
  one.is_layer = true;
  return one;
}

inline Tensor as_rows(const Tensor& x) { return x.to(compute_type(x)).reshape({-1, x.size(-1)}); }

/// The weights joined and cast, with zeros that make both sizes multiples of 8. Tensor cores' fast kernels
/// need rows that start at multiples of 16 bytes.
Tensor aligned_weights(torch::TensorList weights, torch::ScalarType type);

/// Of each layer that has one.
Tensors parts_named(const Layers& layers, Tensor LinearParts::* part);

}  // namespace bench::ops
