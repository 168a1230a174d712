// Include this before any Highway header.
#pragma once

#include <algorithm>
#include <memory>
#include <new>

#include "bench/kernels/kernels.h"

// One target for each vector width, and the portable fallback. The others would only add compile time, and
// SVE's vectors cannot be kept in arrays.
#define HWY_DISABLED_TARGETS (~(HWY_AVX2 | HWY_AVX3 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define BENCH_UNROLL _Pragma("GCC unroll 36")

namespace bench::kernels {

constexpr int64_t ceil_div(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t multiple) { return ceil_div(value, multiple) * multiple; }

inline constexpr int64_t kLineFloats = 16;

/// Uninitialised values that start on a cache line.
template <class T = float>
class Buffer {
 public:
  explicit Buffer(int64_t count) : values_(static_cast<T*>(::operator new(count * sizeof(T), kAlignment))) {}
  Buffer(int64_t count, T value) : Buffer(count) { std::fill_n(get(), count, value); }

  T* get() const { return values_.get(); }
  T& operator[](int64_t index) const { return get()[index]; }

 private:
  static constexpr std::align_val_t kAlignment{kLineFloats * sizeof(float)};
  struct Free {
    void operator()(T* values) const { ::operator delete(values, kAlignment); }
  };
  std::unique_ptr<T, Free> values_;
};

struct Share {
  int64_t part, begin, end;
};

inline int64_t parts_for(const Pool& pool, int64_t count) { return std::min(pool.threads, count); }

/// Gives each of parts_for(count) threads a fixed share of [0, count), so that sums always come out the same.
template <class Task>
void share_out(const Pool& pool, int64_t count, const Task& task) {
  const int64_t parts = parts_for(pool, count);
  if (parts == 1) {
    task(Share{0, 0, count});
  } else if (parts > 1) {
    pool.run(parts,
             [&](int64_t part) { task(Share{part, count * part / parts, count * (part + 1) / parts}); });
  }
}

template <class Task>
void for_each(const Pool& pool, int64_t count, const Task& task) {
  share_out(pool, count, [&](const Share& share) {
    for (int64_t index = share.begin; index < share.end; ++index) task(index);
  });
}

/// A matrix with one of its two strides equal to 1.
struct Matrix {
  const float* values;
  int64_t row_stride;
  int64_t column_stride = 1;

  Matrix transposed() const { return {values, column_stride, row_stride}; }
  Matrix from(int64_t row, int64_t column) const {
    return {values + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

/// C = A B, or C += A B, where A is rows x depth and B is depth x columns.
struct Product {
  int64_t rows, columns, depth;
  Matrix a, b;
  float* c;
  int64_t c_stride;
  bool accumulate = false;
};

/// On the calling thread.
void multiply(const Product& product);

/// Slice `index` of `count` slices of C, which together make the whole product.
Product slice(const Product& product, int64_t index, int64_t count);

inline void multiply(const Pool& pool, const Product& product) {
  for_each(pool, pool.threads, [&](int64_t index) { multiply(slice(product, index, pool.threads)); });
}

/// A B that is packed once for many products with a few rows each. A thread always has the same columns, so
/// they stay in its cache.
class PackedMatrix {
 public:
  PackedMatrix(const Pool& pool, const Matrix& b, int64_t depth, int64_t columns);
  /// C += A B, for a dense C.
  void add_product(const Pool& pool, int64_t rows, const Matrix& a, float* c) const;

 private:
  int64_t depth_, columns_, panel_;
  Buffer<> values_;
};

}  // namespace bench::kernels
