#include "tile_transform.h"

#include "support.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tile_transform.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;

// Toom-Cook interpolation at 0, +-a, +-b and infinity. Points near a = 1/b round several times better than
// the textbook's 1 and 2, and with these two every entry of the input and output matrices is exact in
// float32.
constexpr double kA = 0.625;
constexpr double kB = 1.5;
constexpr double kAA = kA * kA;
constexpr double kBB = kB * kB;

struct Input {  // row p has the coefficients of the product of (x - q) over the other points q
  static constexpr int kRows = 6, kColumns = 6;
  static constexpr double kValues[6][6] = {
      {kAA * kBB, 0, -kAA - kBB, 0, 1, 0}, {0, -kA* kBB, -kBB, kA, 1, 0}, {0, kA* kBB, -kBB, -kA, 1, 0},
      {0, -kB* kAA, -kAA, kB, 1, 0},       {0, kB* kAA, -kAA, -kB, 1, 0}, {0, kAA* kBB, 0, -kAA - kBB, 0, 1}};
};

struct Filter {  // row p has the powers of p, over that product's value at p
  static constexpr int kRows = 6, kColumns = 3;
  static constexpr double kAtA = 1 / (2 * kAA * (kAA - kBB));
  static constexpr double kAtB = 1 / (2 * kBB * (kBB - kAA));
  static constexpr double kValues[6][3] = {{1 / (kAA * kBB), 0, 0},      {kAtA, kAtA* kA, kAtA* kAA},
                                           {kAtA, -kAtA* kA, kAtA* kAA}, {kAtB, kAtB* kB, kAtB* kBB},
                                           {kAtB, -kAtB* kB, kAtB* kBB}, {0, 0, 1}};
};

struct Output {  // column p has the powers of p
  static constexpr int kRows = 4, kColumns = 6;
  static constexpr double kValues[4][6] = {{1, 1, 1, 1, 1, 0},
                                           {0, kA, -kA, kB, -kB, 0},
                                           {0, kAA, kAA, kBB, kBB, 0},
                                           {0, kAA* kA, -kAA* kA, kBB* kB, -kBB* kB, 1}};
};

/// Row `row` of M, or of its transpose, times a column of vectors. Unrolled, the zeros and ones cost nothing.
template <class M, bool Transposed, int Size>
HWY_INLINE Vector combine(int row, const Vector (&values)[Size]) {
  Vector sum = hn::Zero(Tag());
  bool started = false;
  BENCH_UNROLL
  for (int i = Size - 1; i >= 0; --i) {
    const auto factor = static_cast<float>(Transposed ? M::kValues[i][row] : M::kValues[row][i]);
    if (factor == 0) continue;
    const Vector scale = hn::Set(Tag(), factor);
    sum = started ? hn::MulAdd(scale, values[i], sum) : hn::Mul(scale, values[i]);
    started = true;
  }
  return sum;
}

/// to = M from M', a vector of channels at a time.
template <class M, bool Transposed, bool Accumulate = false>
void transform_with(const Tile& tile, int64_t channels) {
  constexpr int kFrom = Transposed ? M::kRows : M::kColumns;
  constexpr int kTo = Transposed ? M::kColumns : M::kRows;
  for (int64_t channel = 0; channel < channels; channel += hn::MaxLanes(Tag())) {
    Vector half[kTo][kFrom];
    BENCH_UNROLL
    for (int x = 0; x < kFrom; ++x) {
      Vector column[kFrom];
      BENCH_UNROLL
      for (int y = 0; y < kFrom; ++y) column[y] = hn::LoadU(Tag(), tile.from[y * kFrom + x] + channel);
      BENCH_UNROLL
      for (int y = 0; y < kTo; ++y) half[y][x] = combine<M, Transposed>(y, column);
    }
    BENCH_UNROLL
    for (int y = 0; y < kTo; ++y) {
      BENCH_UNROLL
      for (int x = 0; x < kTo; ++x) {
        float* to = tile.to[y * kTo + x] + channel;
        const Vector value = combine<M, Transposed>(x, half[y]);
        hn::StoreU(Accumulate ? hn::Add(value, hn::LoadU(Tag(), to)) : value, Tag(), to);
      }
    }
  }
}

void transform_any(Transform transform, const Tile& tile, int64_t channels) {
  // In Transform's order.
  constexpr std::array kFunctions = {transform_with<Input, false>,  transform_with<Filter, false>,
                                     transform_with<Output, false>, transform_with<Input, true, true>,
                                     transform_with<Filter, true>,  transform_with<Output, true>};
  kFunctions[static_cast<size_t>(transform)](tile, channels);
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(transform_any);

void transform_tile(Transform transform, const Tile& tile, int64_t channels) {
  HWY_DYNAMIC_DISPATCH(transform_any)(transform, tile, channels);
}

}  // namespace bench::kernels
#endif
