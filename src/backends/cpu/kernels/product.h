// The matrix product under the other kernels.
#pragma once

#include <span>

#include "support.h"

namespace bench::kernels {

/// A matrix with one of its two strides equal to 1.
template <class Value>
struct MatrixOf {
  const Value* values;
  int64_t row_stride;
  int64_t column_stride = 1;

  MatrixOf transposed() const { return {values, column_stride, row_stride}; }
  MatrixOf from(int64_t row, int64_t column) const {
    return {values + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};
using Matrix = MatrixOf<float>;

/// C = A B, or C += A B, where A is rows x depth and B is depth x columns. The depth is at least 1.
struct Product {
  int64_t rows, columns, depth;
  Matrix a, b;
  float* c;
  int64_t c_stride;
  ProductType precision = ProductType::fp32;
  bool accumulate = false;
  const float* bias = nullptr;      // added to each row, unless it accumulates
  std::span<const float> upcoming;  // what is read next, to be prefetched meanwhile
  // A B in 16 bits is one of these, and `b` is null with strides of 0.
  MatrixOf<Bf16> bf16_b{nullptr, 0, 0};
  MatrixOf<Half> fp16_b{nullptr, 0, 0};
};

/// A rectangle of C, and which of the pool's threads has it.
struct Block {
  int64_t row, rows, column, columns;
  int64_t part = 0;
};

/// Called for each block of C as it is finished, while it is still in the cache. It may not multiply.
using Epilogue = std::function<void(const Block&)>;

/// On the calling thread.
void multiply(const Product& product, const Epilogue& epilogue = {});
void multiply(const Pool& pool, const Product& product, const Epilogue& epilogue = {});

/// Block `index` of `count`, which together make all of C. Some may be empty.
Block share_of(const Product& product, int64_t index, int64_t count);
Product restricted(const Product& product, const Block& block);

/// Column c of `from`, which lies along its rows, goes to to + c * stride, in whole vectors if they fit.
void transpose(const Matrix& from, int64_t rows, int64_t columns, float* to, int64_t stride);

int64_t panel_columns();

/// A B that is packed once for many products, as panels of that width.
class PackedMatrix {
 public:
  PackedMatrix(int64_t depth, int64_t columns, ProductType precision);

  /// `first` is a panel's first column. Threads may pack their own columns at once.
  void pack(const Matrix& b, int64_t first, int64_t columns) const;
  void pack(const Matrix& b) const { pack(b, 0, columns_); }
  /// With its columns from `first` on in place of the product's B, which may be shallower and narrower.
  void multiply(Product product, int64_t first = 0, const Epilogue& epilogue = {}) const;

 private:
  int64_t depth_, columns_, words_;
  ProductType precision_;
  Buffer<> values_;
};

}  // namespace bench::kernels
