// The matrix product under the other kernels. B is packed into panels two vectors wide that stay in the L2
// cache; six rows of A at a time are broadcast against them, into twelve accumulators.
#include <cstring>

#include "support.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "multiply.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;

constexpr int64_t kLanes = hn::MaxLanes(Tag());
constexpr int64_t kPanel = 2 * kLanes;
constexpr int64_t kRows = 6;
constexpr int64_t kDepthBlock = 256;
constexpr int64_t kPackedFloats = 208 * kDepthBlock;
constexpr int64_t kRowBlock = 8 * kRows;
constexpr int64_t kScatteredStride = 768;

/// Four columns of B that each lie along memory, four values of each, into a panel's rows.
HWY_INLINE void pack_transposed_4x4(const float* from, int64_t stride, float* to) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < 16; ++i) to[i % 4 * kPanel + i / 4] = from[i / 4 * stride + i % 4];
#else
  const hn::FixedTag<float, 4> four;
  const auto a = hn::LoadU(four, from);
  const auto b = hn::LoadU(four, from + stride);
  const auto c = hn::LoadU(four, from + 2 * stride);
  const auto d = hn::LoadU(four, from + 3 * stride);
  const auto ac_low = hn::InterleaveLower(four, a, c);
  const auto bd_low = hn::InterleaveLower(four, b, d);
  const auto ac_high = hn::InterleaveUpper(four, a, c);
  const auto bd_high = hn::InterleaveUpper(four, b, d);
  hn::Store(hn::InterleaveLower(four, ac_low, bd_low), four, to);
  hn::Store(hn::InterleaveUpper(four, ac_low, bd_low), four, to + kPanel);
  hn::Store(hn::InterleaveLower(four, ac_high, bd_high), four, to + 2 * kPanel);
  hn::Store(hn::InterleaveUpper(four, ac_high, bd_high), four, to + 3 * kPanel);
#endif
}

/// Panel p's row k is at packed + (p * depth + k) * kPanel. The last panel is filled up with zeros.
void pack(const Matrix& b, int64_t depth, int64_t columns, float* HWY_RESTRICT packed) {
  const auto place = [&](int64_t k, int64_t column) {
    return packed + (column / kPanel * depth + k) * kPanel + column % kPanel;
  };
  if (columns % kPanel != 0) std::fill_n(place(0, columns - columns % kPanel), depth * kPanel, 0.0F);
  int64_t done_depth = depth;
  int64_t done_columns = 0;
  if (b.column_stride == 1) {
    done_columns = columns - columns % kLanes;
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t column = 0; column < done_columns; column += kLanes) {
        hn::Store(hn::LoadU(Tag(), b.from(k, column).values), Tag(), place(k, column));
      }
    }
  } else if (kPanel >= 4) {
    done_depth = depth - depth % 4;
    done_columns = columns - columns % 4;
    for (int64_t column = 0; column < done_columns; column += 4) {
      const float* from = b.from(0, column).values;
      float* to = place(0, column);
      for (int64_t k = 0; k < done_depth; k += 4)
        pack_transposed_4x4(from + k, b.column_stride, to + k * kPanel);
    }
  }
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t k = column < done_columns ? done_depth : 0; k < depth; ++k)
      *place(k, column) = *b.from(k, column).values;
  }
}

template <int Rows>
HWY_INLINE void multiply_tile(const Matrix& a, const float* HWY_RESTRICT panel, int64_t depth,
                              float* HWY_RESTRICT c, int64_t c_stride, bool accumulate) {
  Vector sums[Rows][2];
  BENCH_UNROLL
  for (int row = 0; row < Rows; ++row) {
    sums[row][0] = sums[row][1] = hn::Zero(Tag());
    __builtin_prefetch(c + row * c_stride, 1);
  }
  const float* column = a.values;
  const int64_t row_stride = a.row_stride;
  const int64_t column_stride = a.column_stride;
#pragma GCC unroll 4
  for (int64_t k = 0; k < depth; ++k, panel += kPanel, column += column_stride) {
    const Vector left = hn::Load(Tag(), panel);
    const Vector right = hn::Load(Tag(), panel + kLanes);
    BENCH_UNROLL
    for (int row = 0; row < Rows; ++row) {
      const Vector value = hn::Set(Tag(), column[row * row_stride]);
      sums[row][0] = hn::MulAdd(value, left, sums[row][0]);
      sums[row][1] = hn::MulAdd(value, right, sums[row][1]);
    }
  }
  BENCH_UNROLL
  for (int i = 0; i < 2 * Rows; ++i) {
    float* to = c + i / 2 * c_stride + i % 2 * kLanes;
    const Vector sum = sums[i / 2][i % 2];
    hn::StoreU(accumulate ? hn::Add(sum, hn::LoadU(Tag(), to)) : sum, Tag(), to);
  }
}

/// `block` is `rows` rows of the product, with B packed.
template <int Rows>
HWY_NOINLINE void multiply_rows(const Product& block) {
  if constexpr (Rows > 1) {
    if (block.rows < Rows) {
      multiply_rows<Rows - 1>(block);
      return;
    }
  }
  for (int64_t column = 0; column < block.columns; column += kPanel) {
    const float* panel = block.b.values + column * block.depth;
    float* c = block.c + column;
    if (column + kPanel <= block.columns) {
      multiply_tile<Rows>(block.a, panel, block.depth, c, block.c_stride, block.accumulate);
      continue;
    }
    HWY_ALIGN float tile[Rows * kPanel];
    multiply_tile<Rows>(block.a, panel, block.depth, tile, kPanel, false);
    for (int row = 0; row < Rows; ++row, c += block.c_stride) {
      for (int64_t i = 0; i < block.columns - column; ++i)
        c[i] = tile[row * kPanel + i] + (block.accumulate ? c[i] : 0);
    }
  }
}

/// `rows` rows of an A that lies along its columns, so that a tile of kRows is read straight through.
/// Otherwise each step of a tile would use a few values of a cache line, and of a page.
void pack_rows(const Matrix& a, int64_t rows, int64_t depth, float* HWY_RESTRICT packed) {
  for (int64_t k = 0; k < depth; ++k) {
    const float* HWY_RESTRICT column = a.from(0, k).values;
    for (int64_t ahead = 0; k + 8 < depth && ahead < rows; ahead += kLineFloats)
      __builtin_prefetch(column + 8 * a.column_stride + ahead);
    int64_t row = 0;
    for (; row + kRows <= rows; row += kRows)
      std::memcpy(packed + row * depth + k * kRows, column + row, kRows * sizeof(float));
    std::copy(column + row, column + rows, packed + row * depth + k * kRows);
  }
}

void multiply_blocked(const Product& p) {
  const int64_t depth_block = round_up(ceil_div(p.depth, ceil_div(p.depth, kDepthBlock)), 4);
  const int64_t column_blocks = ceil_div(p.columns, kPackedFloats / depth_block / kPanel * kPanel);
  const int64_t column_block = round_up(ceil_div(p.columns, column_blocks), kPanel);
  const bool scattered = p.a.column_stride >= kScatteredStride;
  const Buffer packed(depth_block * column_block);
  const Buffer packed_rows(scattered ? depth_block * kRowBlock : 0);
  for (int64_t k = 0; k < p.depth; k += depth_block) {
    const int64_t depth = std::min(depth_block, p.depth - k);
    for (int64_t column = 0; column < p.columns; column += column_block) {
      const int64_t columns = std::min(column_block, p.columns - column);
      pack(p.b.from(k, column), depth, columns, packed.get());
      for (int64_t row = 0; row < p.rows; row += kRows) {
        if (scattered && row % kRowBlock == 0)
          pack_rows(p.a.from(row, k), std::min(kRowBlock, p.rows - row), depth, packed_rows.get());
        const Matrix a =
            scattered ? Matrix{&packed_rows[row % kRowBlock * depth], 1, kRows} : p.a.from(row, k);
        multiply_rows<kRows>({p.rows - row,
                              columns,
                              depth,
                              a,
                              {packed.get(), kPanel},
                              p.c + row * p.c_stride + column,
                              p.c_stride,
                              p.accumulate || k > 0});
      }
    }
  }
}

/// B is packed already. Each panel is read from memory once, and the rows are cut into tiles of even height.
void multiply_packed(const Product& p) {
  const int64_t tiles = ceil_div(p.rows, kRows);
  for (int64_t column = 0; column < p.columns; column += kPanel) {
    for (int64_t tile = 0; tile < tiles; ++tile) {
      const int64_t row = p.rows * tile / tiles;
      multiply_rows<kRows>({p.rows * (tile + 1) / tiles - row,
                            std::min(kPanel, p.columns - column),
                            p.depth,
                            p.a.from(row, 0),
                            {p.b.values + column * p.depth, kPanel},
                            p.c + row * p.c_stride + column,
                            p.c_stride,
                            p.accumulate});
    }
  }
}

int64_t panel_columns() { return kPanel; }

const char* target_name() {
  return HWY_TARGET == HWY_AVX2   ? "avx2"
         : HWY_TARGET == HWY_AVX3 ? "avx512"
         : HWY_TARGET == HWY_NEON ? "neon"
                                  : "";
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(multiply_blocked);
HWY_EXPORT(multiply_packed);
HWY_EXPORT(pack);
HWY_EXPORT(panel_columns);
HWY_EXPORT(target_name);

void multiply(const Product& product) {
  if (product.rows > 0 && product.columns > 0) HWY_DYNAMIC_DISPATCH(multiply_blocked)(product);
}

Product slice(const Product& product, int64_t index, int64_t count) {
  // Every slice of rows packs all of B, and every slice of columns reads all of A: repeat the smaller.
  const bool by_rows = product.rows >= product.columns || product.columns < kLineFloats * count;
  const int64_t whole = by_rows ? product.rows : product.columns;
  const int64_t unit = by_rows ? 2 : kLineFloats;
  const auto edge = [&](int64_t at) { return std::min(whole, ceil_div(whole, unit) * at / count * unit); };
  Product part = product;
  (by_rows ? part.rows : part.columns) = edge(index + 1) - edge(index);
  if (by_rows) {
    part.a = product.a.from(edge(index), 0);
    part.c += edge(index) * product.c_stride;
  } else {
    part.b = product.b.from(0, edge(index));
    part.c += edge(index);
  }
  return part;
}

PackedMatrix::PackedMatrix(const Pool& pool, const Matrix& b, int64_t depth, int64_t columns)
    : depth_(depth),
      columns_(columns),
      panel_(HWY_DYNAMIC_DISPATCH(panel_columns)()),
      values_(depth * round_up(columns, panel_)) {
  share_out(pool, ceil_div(columns, panel_), [&](const Share& share) {
    const int64_t first = share.begin * panel_;
    HWY_DYNAMIC_DISPATCH(pack)(b.from(0, first), depth, std::min(columns, share.end * panel_) - first,
                               &values_[first * depth]);
  });
}

void PackedMatrix::add_product(const Pool& pool, int64_t rows, const Matrix& a, float* c) const {
  share_out(pool, ceil_div(columns_, panel_), [&](const Share& share) {
    const int64_t first = share.begin * panel_;
    HWY_DYNAMIC_DISPATCH(multiply_packed)({rows,
                                           std::min(columns_, share.end * panel_) - first,
                                           depth_,
                                           a,
                                           {&values_[first * depth_], panel_},
                                           c + first,
                                           columns_,
                                           /*accumulate=*/true});
  });
}

std::string simd_target() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace bench::kernels
#endif
