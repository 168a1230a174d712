// A block of B is packed into panels that fill about half of the L2 cache. A strip of six rows of A at a time
// is broadcast against each panel, into as many sums as the registers hold. A is read where it lies, unless
// it has to be rounded: its loads then wait behind the arithmetic, as those of a copy would not.
#include <array>
#include <utility>

#include "product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "multiply.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

/// Its panels are narrow, so each strip of A meets many, and a step reads only one line of B.
constexpr bool kAvx2 = kLanes == 8;
constexpr int64_t kRowBlock = 8 * kTileRows;

/// A block's depth. Each costs a pass over C, and a deeper one leaves room for fewer columns. A transposed A
/// has a cache line for each step, and those are to stay in the L1 cache.
constexpr int64_t kMostWords = kLanes >= 16 ? 512 : kAvx2 ? 384 : 256;
constexpr int64_t kMostTransposedWords = 256;

/// B as a tile reads it.
struct Panels {
  const float* values;
  int64_t step_stride, panel_stride;
};

struct Tile {
  Matrix a, b;
  int64_t words, columns;
  float* c;
  int64_t c_stride;
  const float* addend;  // may be null
  int64_t addend_stride;
  std::array<Stream, 2> ahead;
};

template <class Words, int Rows, int Vectors>
void multiply_and_store(const Tile& given) {
  const Tile t = given;  // a copy, which stores cannot alias
  BENCH_UNROLL
  for (int row = 0; row < Rows; ++row) {
    for (int64_t at = 0; at < Vectors * kLanes; at += kLineFloats)
      __builtin_prefetch(t.c + row * t.c_stride + at, 1);
  }
  const auto finish = [&](int row, int v, Vector sum) BENCH_INLINE {
    const int64_t lanes = v + 1 < Vectors ? kLanes : t.columns - v * kLanes;
    if (t.addend != nullptr) sum = hn::Add(sum, load(t.addend + row * t.addend_stride + v * kLanes, lanes));
    store(sum, t.c + row * t.c_stride + v * kLanes, lanes);
  };
  if constexpr (kRound == 1) {
    multiply_tile<Words, Rows, Vectors>(t.a, t.b.values, t.b.row_stride, t.words, t.ahead, finish);
  } else if (t.a.column_stride == 1) {
    multiply_in_rounds<Rows, Vectors, false>(t.a, t.b.values, t.b.row_stride, t.words, t.ahead, finish);
  } else {
    multiply_in_rounds<Rows, Vectors, true>(t.a, t.b.values, t.b.row_stride, t.words, t.ahead, finish);
  }
}

template <class Words, int... Index>
constexpr auto all_tiles(std::integer_sequence<int, Index...> /*indices*/) {
  return std::array{multiply_and_store<Words, Index / kTileVectors + 1, Index % kTileVectors + 1>...};
}

/// A thread's own memory, which stays in its cache from one product to the next.
class Scratch {
 public:
  float* floats(int64_t count) {
    if (count > count_) {
      values_ = Buffer(count);
      count_ = count;
    }
    return values_.get();
  }

 private:
  int64_t count_ = 0;
  Buffer<> values_{0};
};

/// Whether that many lines, `stride` floats apart, fall in enough of the L2 cache's sets to stay there.
bool spreads_over_cache(int64_t lines, int64_t stride) {
  return 4 * (stride & -stride) * lines <= l2_bytes();
}

/// What of A is read after the strip at `a`. A strip's panels share the work.
Stream next_strip(const Matrix& a, int64_t words, int64_t panel) {
  if (a.column_stride != 1) return {a.from(kLineFloats, panel % kRound).values, kRound * a.column_stride};
  if (kRound == 1 && a.row_stride <= words + 2 * kLineFloats)
    return {a.from(kTileRows, 0).values, panel == 0 ? kTileRows : 0};
  return {a.from(kTileRows + panel % kTileRows, 0).values, kRound};
}

/// The rows of A that are packed next, as a stream for each of some tiles. If they lie together, those share
/// them. Otherwise each follows a row, or in a transposed A takes one line of many steps.
class NextRows {
 public:
  NextRows(const Matrix& a, int64_t rows, int64_t depth, int64_t tiles, int64_t words)
      : a_(a), words_(words) {
    if (a.column_stride != 1) {
      lines_ = ceil_div(rows, kLineFloats);
      count_ = lines_ * ceil_div(depth, words);
    } else if (rows > 0) {
      const bool together = a.row_stride <= depth + 2 * kLineFloats;
      step_ = std::min(kLineFloats, ceil_div(together ? ceil_div(rows * depth, tiles) : depth, words));
      if (together) a_.row_stride = step_ * words;
      count_ = together ? ceil_div(rows * depth, step_ * words) : rows;
    }
  }

  /// `otherwise` once all have been handed out.
  Stream next(Stream otherwise) {
    if (done_ == count_) return otherwise;
    const int64_t i = done_++;
    if (lines_ == 0) return {a_.from(i, 0).values, step_};
    return {a_.from(i % lines_ * kLineFloats, i / lines_ * words_).values, a_.column_stride};
  }

 private:
  Matrix a_;
  int64_t words_, step_ = 0, lines_ = 0, count_ = 0, done_ = 0;
};

/// A strip of a packed, transposed A, with one vector for each step, so that it stays in the L1 cache.
Matrix compacted(const Matrix& strip, int64_t words, float* to) {
  for (int64_t k = 0; k < words; ++k) store(load(strip.from(0, k).values), to + k * kLanes);
  return {to, 1, kLanes};
}

/// `offset` is added to the columns that the epilogue is told.
template <class Words>
void multiply_panels(const Product& p, const Panels& b, int64_t offset, const Epilogue* epilogue) {
  static constexpr auto kTiles =
      all_tiles<typename Words::Summing>(std::make_integer_sequence<int, kTileRows * kTileVectors>());
  thread_local Scratch scratch;
  const int64_t words = ceil_div(p.depth, Words::kValues);
  const bool transposed = p.a.column_stride != 1;
  const bool compacts = kAvx2 && transposed && p.columns >= 8 * kPanel;
  const bool in_place =
      std::is_same_v<Words, Floats> && !compacts && spreads_over_cache(words, p.a.column_stride);
  const int64_t row_block = transposed ? 2 * kRowBlock : kRowBlock;
  const int64_t stride = odd_lines(transposed ? row_block : words);
  float* packed = in_place ? nullptr : scratch.floats((transposed ? words : row_block) * stride);
  HWY_ALIGN float compact[kAvx2 ? kMostTransposedWords * kLanes : 1];
  Tile tile{.b = {nullptr, b.step_stride},
            .words = words,
            .c_stride = p.c_stride,
            .addend_stride = p.accumulate ? p.c_stride : 0};
  const int64_t steps = ceil_div(p.rows, kTileRows) * ceil_div(p.columns, kPanel) * ceil_div(words, kRound);
  Stream upcoming{p.upcoming.empty() ? b.values : p.upcoming.data(),
                  std::min(kLineFloats, ceil_div(std::ssize(p.upcoming), steps))};
  for (int64_t top = 0; top < p.rows; top += row_block) {
    const int64_t rows = std::min(row_block, p.rows - top);
    const Matrix a =
        in_place ? p.a.from(top, 0) : pack_rows<Words>(p.a.from(top, 0), rows, p.depth, packed, stride);
    const int64_t ahead = kRound == 1 && !in_place ? std::min(row_block, p.rows - top - rows) : 0;
    NextRows next_rows(p.a.from(top + rows, 0), ahead, p.depth,
                       rows / kTileRows * ceil_div(p.columns, kPanel), words);
    for (int64_t row = 0, height = 0; row < rows; row += height) {
      const int64_t left = rows - row;
      height = left >= 3 * kTileRows ? kTileRows : ceil_div(left, ceil_div(left, kTileRows));  // none is low
      const Matrix strip = a.from(row, 0);
      tile.a = compacts ? compacted(strip, words, compact) : strip;
      for (int64_t column = 0, panel = 0; column < p.columns; column += kPanel, ++panel) {
        tile.b.values = b.values + panel * b.panel_stride;
        tile.columns = std::min(kPanel, p.columns - column);
        tile.c = p.c + (top + row) * p.c_stride + column;
        tile.addend = p.accumulate ? tile.c : p.bias != nullptr ? p.bias + column : nullptr;
        tile.ahead = {next_rows.next(next_strip(strip, words, panel)), upcoming};
        upcoming.at += upcoming.step * (words / kRound);
        kTiles[(height - 1) * kTileVectors + (tile.columns - 1) / kLanes](tile);
      }
    }
    if (epilogue != nullptr && *epilogue) (*epilogue)({top, rows, offset, p.columns});
  }
}

/// For a few rows of A, packing a B that is compact already costs more than it saves.
bool is_as_good_as_packed(const Product& p) {
  const int64_t few_rows = kAvx2 && p.columns > 4 * kPanel ? 4 * kTileRows : 512;
  return p.b.column_stride == 1 && p.columns % kLanes == 0 && p.b.row_stride <= p.columns + kLineFloats &&
         p.rows <= few_rows && p.b.row_stride % kLanes == 0;
}

/// For very few rows, each value of C is a dot product with a column of B, which is read where it lies.
template <class Words, class Value>
void multiply_by_dots(const Product& p, const MatrixOf<Value>& b) {
  constexpr int kColumns = 8;
  for (int64_t first = 0; first < p.columns; first += kColumns) {
    const AlongDepth<Words, Value> columns(b.transposed(), p.columns, p.depth);
    for (int64_t row = 0; row < p.rows; ++row) {
      const AlongDepth<Words> a(p.a, p.rows, p.depth);
      Vector sums[kColumns];
      std::fill_n(sums, kColumns, zeros());
      for (int64_t at = 0; at < a.length; at += kLanes) {
        const Vector words = a.edge(row, at);
        BENCH_UNROLL
        for (int i = 0; i < kColumns; ++i)
          sums[i] = Words::Summing::multiply_add(words, columns.edge(std::min(first + i, p.columns - 1), at),
                                                 sums[i]);
      }
      float* c = p.c + row * p.c_stride;
      const float* addend = p.accumulate ? c : p.bias;
      for (int64_t at = first; at < std::min(first + kColumns, p.columns); ++at)
        c[at] = sum_of(sums[at - first]) + (addend != nullptr ? addend[at] : 0);
    }
  }
}

/// `packed_words` is the depth of a B that is packed already, or else 0.
template <class Words>
void multiply_blocks(const Product& p, int64_t packed_words, const Epilogue& epilogue) {
  thread_local Scratch scratch;
  const int64_t most_depth = Words::kValues * (p.a.column_stride == 1 ? kMostWords : kMostTransposedWords);
  const int64_t depth_block =
      round_up(ceil_div(p.depth, ceil_div(p.depth, most_depth)), kLanes * Words::kValues);
  const int64_t panel_floats = depth_block / Words::kValues * kPanel;
  const int64_t most_panels = std::max<int64_t>(1, l2_bytes() * 9 / 16 / (4 * panel_floats));
  const int64_t panels = ceil_div(p.columns, kPanel);
  const int64_t block_panels = ceil_div(panels, ceil_div(panels, most_panels));
  const auto panels_of = [&](const Product& block, int64_t k, int64_t column) {
    if (packed_words > 0)
      return Panels{p.b.values + column * packed_words + k / Words::kValues * kPanel, kPanel,
                    packed_words * kPanel};
    const Matrix b = p.b.from(k, column);
    if (std::is_same_v<Words, Floats> && is_as_good_as_packed(p))
      return Panels{b.values, b.row_stride, kPanel};
    float* packed = scratch.floats(block_panels * panel_floats);
    if (p.bf16_b.values != nullptr) {
      pack_panels<Words>(p.bf16_b.from(k, column), block.depth, block.columns, packed);
    } else if (p.fp16_b.values != nullptr) {
      pack_panels<Words>(p.fp16_b.from(k, column), block.depth, block.columns, packed);
    } else {
      pack_panels<Words>(b, block.depth, block.columns, packed);
    }
    return Panels{packed, kPanel, ceil_div(block.depth, Words::kValues) * kPanel};
  };
  for (int64_t column = 0; column < p.columns; column += block_panels * kPanel) {
    for (int64_t k = 0; k < p.depth; k += depth_block) {
      Product block = restricted(p, {0, p.rows, column, std::min(block_panels * kPanel, p.columns - column)});
      block.depth = std::min(depth_block, p.depth - k);
      block.a = p.a.from(0, k);
      if (column > 0 || k > 0) block.upcoming = {};
      block.accumulate = p.accumulate || k > 0;
      multiply_panels<Words>(block, panels_of(block, k, column), column,
                             k + depth_block >= p.depth ? &epilogue : nullptr);
    }
  }
}

void multiply_any(const Product& p, int64_t packed_words, const Epilogue& epilogue) {
  if (p.rows == 0 || p.columns == 0) return;
  with_words(p.precision, [&]<class Words>(Words) HWY_ATTR {
    const bool is_along = p.b.row_stride == 1 || p.bf16_b.row_stride == 1;
    const int64_t most_rows = p.precision == ProductType::fp32 ? 4 : 2;
    if (p.rows > most_rows || p.depth < 2 * kLanes || !is_along || p.a.column_stride != 1)
      return multiply_blocks<Words>(p, packed_words, epilogue);
    p.b.values != nullptr ? multiply_by_dots<Words>(p, p.b) : multiply_by_dots<Words>(p, p.bf16_b);
    if (epilogue) epilogue({0, p.rows, 0, p.columns});
  });
}

void pack_any(ProductType precision, const Matrix& b, int64_t depth, int64_t columns, float* to) {
  with_words(precision, [&]<class Words>(Words) HWY_ATTR { pack_panels<Words>(b, depth, columns, to); });
}

int64_t words_for(ProductType precision, int64_t depth) {
  return with_words(precision, [&]<class Words>(Words) HWY_ATTR { return ceil_div(depth, Words::kValues); });
}

void transpose_any(const Matrix& from, int64_t rows, int64_t columns, float* to, int64_t stride) {
  const auto place = [=](int64_t row) { return to + row; };
  transpose_runs(AlongDepth<Floats>(from, rows, columns), place, stride, stride >= round_up(rows, kLanes));
}

int64_t panel_width() { return kPanel; }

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

HWY_EXPORT(multiply_any);
HWY_EXPORT(pack_any);
HWY_EXPORT(words_for);
HWY_EXPORT(transpose_any);
HWY_EXPORT(panel_width);
HWY_EXPORT(target_name);

void multiply(const Product& product, const Epilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(multiply_any)(product, 0, epilogue);
}

void transpose(const Matrix& from, int64_t rows, int64_t columns, float* to, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(transpose_any)(from, rows, columns, to, stride);
}

int64_t panel_columns() { return HWY_DYNAMIC_DISPATCH(panel_width)(); }

PackedMatrix::PackedMatrix(int64_t depth, int64_t columns, ProductType precision)
    : depth_(depth),
      columns_(columns),
      words_(HWY_DYNAMIC_DISPATCH(words_for)(precision, depth)),
      precision_(precision),
      values_(words_ * round_up(columns, panel_columns())) {}

void PackedMatrix::pack(const Matrix& b, int64_t first, int64_t columns) const {
  HWY_DYNAMIC_DISPATCH(pack_any)(precision_, b.from(0, first), depth_, columns, &values_[first * words_]);
}

void PackedMatrix::multiply(Product product, int64_t first, const Epilogue& epilogue) const {
  product.b = {&values_[first * words_], 0, 0};
  product.precision = precision_;
  HWY_DYNAMIC_DISPATCH(multiply_any)(product, words_, epilogue);
}

std::string simd_target() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace bench::kernels
#endif
