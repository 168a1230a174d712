#include "backends/cpu/kernels/product.h"

#include "fixture.h"

namespace bench::kernels {
namespace {

constexpr float kUntouched = 12345;

class Products : public KernelTest {
 protected:
  /// It ends where its memory does, so that the sanitizers see a vector that reads too far.
  struct Factor {
    Floats values;
    Matrix matrix;
  };

  Factor factor(int64_t rows, int64_t columns, bool transposed, int64_t least_stride = 0) {
    if (transposed) std::swap(rows, columns);
    const int64_t stride = std::max(least_stride, columns + pick(0, 1) * pick(0, 20));
    Factor made{Floats((rows - 1) * stride + columns, NAN)};
    for (int64_t row = 0; row < rows; ++row) std::ranges::copy(normal(columns), &made.values[row * stride]);
    made.matrix = transposed ? Matrix{made.values.data(), 1, stride} : Matrix{made.values.data(), stride};
    return made;
  }

  /// Of the factors as rounding leaves them, so bf16 is held as tightly as float32.
  static Doubles exact(const Product& p) {
    Doubles b(p.depth * p.columns);
    for (int64_t at = 0; at < std::ssize(b); ++at)
      b[at] = rounded(*p.b.from(at / p.columns, at % p.columns).values, p.precision);
    Doubles c(p.rows * p.columns);
    for (int64_t row = 0; row < p.rows; ++row) {
      for (int64_t i = 0; i < p.columns; ++i)
        c[row * p.columns + i] = p.accumulate ? p.c[row * p.c_stride + i] : p.bias != nullptr ? p.bias[i] : 0;
      for (int64_t k = 0; k < p.depth; ++k) {
        const double a = rounded(*p.a.from(row, k).values, p.precision);
        for (int64_t i = 0; i < p.columns; ++i) c[row * p.columns + i] += a * b[k * p.columns + i];
      }
    }
    return c;
  }

  /// With what lies between C's rows as it was.
  static void expect_product(const Product& p, const Doubles& expected) {
    Floats found;
    for (int64_t at = 0; at < p.rows * p.c_stride; ++at) {
      if (at % p.c_stride < p.columns) {
        found.push_back(p.c[at]);
      } else {
        ASSERT_EQ(p.c[at], kUntouched);
      }
    }
    EXPECT_LT(error_of(found, expected), 1e-5);
  }

  Floats outputs(int64_t rows, int64_t columns, int64_t stride) {
    Floats c(rows * stride, kUntouched);
    for (int64_t row = 0; row < rows; ++row) std::ranges::copy(normal(columns), &c[row * stride]);
    return c;
  }
};

TEST_P(Products, OfEveryLayoutAndSize) {
  // Past a block's depth, its columns and its rows; whole vectors; deep enough to be shared by depth;
  // wide enough for a transposed A to be compacted; few enough rows for dot products.
  const std::vector<std::array<int64_t, 3>> shapes = {
      {1, 1, 1},      {5, 17, 3},      {7, 64, 32},   {13, 33, 1100}, {8, 700, 515}, {101, 80, 47},
      {20, 16, 2051}, {203, 328, 258}, {1, 203, 777}, {2, 5, 64},     {4, 70, 45}};
  for (const auto& [rows, columns, depth] : shapes) {
    for (int variant = 0; variant < 12; ++variant) {
      SCOPED_TRACE(testing::Message()
                   << rows << " x " << columns << " x " << depth << ", variant " << variant);
      pretend_bf16_unit(variant >= 8 ? std::optional(Bf16Unit::none) : std::nullopt);
      const bool aliased =
          variant % 4 == 3 && depth == 515;  // its columns would compete for a few cache sets
      const Factor a = factor(rows, depth, variant % 2 == 1, aliased ? 4096 : 0);
      const Factor b = factor(depth, columns, variant / 2 % 2 == 1);
      const Floats bias = normal(columns);
      const int64_t stride = columns + pick(0, 1) * 3;
      Floats c = outputs(rows, columns, stride);
      const int64_t start = pick(0, 2);
      const Product p{rows,       columns,
                      depth,      a.matrix,
                      b.matrix,   c.data(),
                      stride,     variant < 4 ? ProductType::fp32 : ProductType::bf16,
                      start == 1, start == 2 ? bias.data() : nullptr};
      const Doubles expected = exact(p);
      multiply(threads(pick(1, 5)), p);
      expect_product(p, expected);
    }
  }
}

TEST_P(Products, ShowTheEpilogueEachFinishedValueOnce) {
  for_each_batch([&](const Pool& pool, int64_t rows) {
    const int64_t columns = pick(1, 400);
    const int64_t depth = pick(1, 700);
    const Factor a = factor(rows, depth, false);
    const Factor b = factor(depth, columns, true);
    Floats c = unwritten(rows * columns);
    Floats seen(c.size());
    const Product p{rows, columns, depth, a.matrix, b.matrix, c.data(), columns};
    multiply(pool, p, [&](const Block& block) {
      EXPECT_LT(block.part, pool.threads);
      for (int64_t i = 0; i < block.rows * block.columns; ++i) {
        const int64_t at = (block.row + i / block.columns) * columns + block.column + i % block.columns;
        seen[at] += c[at];
      }
    });
    EXPECT_LT(error_of(seen, exact(p)), 1e-5);
  });
}

TEST_P(Products, TakeAPartOfAPackedMatrix) {
  for_each_batch_and_precision([&](const Pool& /*pool*/, int64_t rows, ProductType precision) {
    const int64_t columns = pick(panel_columns() + 1, 200);
    const int64_t depth = pick(1, rows > 7 ? 100 : 1200);
    const Factor b = factor(depth, columns, pick(0, 1) == 1);
    const PackedMatrix packed(depth, columns, precision);
    packed.pack(b.matrix, 0, panel_columns());
    packed.pack(b.matrix, panel_columns(), columns - panel_columns());
    const int64_t first = pick(0, 1) * panel_columns();
    Product p{
        rows,     pick(1, columns - first), pick(1, depth), {}, b.matrix.from(0, first), nullptr, columns,
        precision};
    const Factor a = factor(rows, p.depth, false);
    Floats c = outputs(rows, p.columns, columns);
    p.a = a.matrix;
    p.c = c.data();
    packed.multiply(p, first);
    expect_product(p, exact(p));
  });
}

INSTANTIATE_TEST_SUITE_P(Targets, Products, testing::ValuesIn(targets()), target_name);

}  // namespace
}  // namespace bench::kernels
