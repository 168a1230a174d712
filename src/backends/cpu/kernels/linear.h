// The three products of a linear layer.
#pragma once

#include "product.h"

namespace bench::kernels {

inline Product output_product(const LinearShape& s, const float* x, const float* weight, float* y) {
  return {s.batch, s.out, s.in, {x, s.in}, Matrix{weight, s.in}.transposed(), y, s.out, s.precision};
}

inline Product input_product(const LinearShape& s, const Matrix& dy, const float* weight, float* dx,
                             bool accumulate = false) {
  return {s.batch, s.in, s.out, dy, {weight, s.in}, dx, s.in, s.precision, accumulate};
}

inline Product weight_product(const LinearShape& s, const Matrix& dy, const float* x, float* dweight,
                              bool accumulate = false) {
  return {s.out, s.in, s.batch, dy.transposed(), {x, s.in}, dweight, s.in, s.precision, accumulate};
}

}  // namespace bench::kernels
