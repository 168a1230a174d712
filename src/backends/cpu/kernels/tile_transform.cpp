#include "tile_transform.h"

#include "support.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tile_transform.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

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

// At stride 2 the points are 0, 1, -1, 1/2 and infinity. The odd pixels are turned into what the output's
// transform turns back.
struct StridedInput {
  static constexpr int kRows = 9, kColumns = 9;
  // clang-format off
  static constexpr double kValues[9][9] = {{0.5, 0,   -1,    0, -0.5,   0,    1, 0, 0},
                                           {  0, 0, -0.5,    0,  0.5,   0,    1, 0, 0},
                                           {  0, 0,  0.5,    0, -1.5,   0,    1, 0, 0},
                                           {  0, 0,   -1,    0,    0,   0,    1, 0, 0},
                                           {  0, 0,  0.5,    0,   -1,   0, -0.5, 0, 1},
                                           {  0, 1,    0,    0,    0,  -1,    0, 0, 0},
                                           {  0, 0,    0,  0.5,    0, 0.5,    0, 0, 0},
                                           {  0, 0,    0, -0.5,    0, 0.5,    0, 0, 0},
                                           {  0, 0,    0,   -1,    0,   0,    0, 1, 0}};
  // clang-format on
};

struct StridedFilter {
  static constexpr int kRows = 6, kColumns = 3;
  static constexpr double kValues[6][3] = {
      {2, 0, 0}, {1, 0, 1}, {-1.0 / 3, 0, 1.0 / 3}, {-8.0 / 3, 0, -4.0 / 3}, {0, 0, 1}, {0, 1, 0}};
};

struct StridedOutput {
  static constexpr int kRows = 4, kColumns = 5;
  static constexpr double kValues[4][5] = {
      {1, 1, 1, 1, 0}, {0, 1, -1, 0.5, 0}, {0, 1, 1, 0.25, 0}, {0, 1, -1, 0.125, 1}};
};

/// Every `step`th term from `first` on, of row `row` of M or of its transpose times a column of vectors.
/// Unrolled, the zeros and ones cost nothing.
template <class M, bool Transposed, int Size>
HWY_INLINE Vector combine(int row, const Vector (&values)[Size], int first = 0, int step = 1) {
  Vector sum = zeros();
  bool started = false;
  BENCH_UNROLL
  for (int i = Size - 1; i >= 0; --i) {
    const auto factor = static_cast<float>(Transposed ? M::kValues[i][row] : M::kValues[row][i]);
    if (factor == 0 || i % step != first) continue;
    const Vector term = factor == 1 ? values[i] : hn::Mul(all(factor), values[i]);
    sum = started ? hn::MulAdd(all(factor), values[i], sum) : term;
    started = true;
  }
  return sum;
}

/// to = M from. At stride 1, a point and its negative share their even powers, and their odd ones but for the
/// sign.
template <class M, bool Transposed, int From, int To>
HWY_INLINE void transform_line(const Vector (&from)[From], Vector (&to)[To]) {
  if constexpr (!std::is_same_v<M, Input> && !std::is_same_v<M, Filter> && !std::is_same_v<M, Output>) {
    BENCH_UNROLL
    for (int row = 0; row < To; ++row) to[row] = combine<M, Transposed>(row, from);
  } else if constexpr (To == 6) {
    to[0] = combine<M, Transposed>(0, from);
    to[5] = combine<M, Transposed>(5, from);
    BENCH_UNROLL
    for (int point = 1; point < 5; point += 2) {
      const Vector even = combine<M, Transposed>(point, from, 0, 2);
      const Vector odd = combine<M, Transposed>(point, from, 1, 2);
      to[point] = hn::Add(even, odd);
      to[point + 1] = hn::Sub(even, odd);
    }
  } else {
    BENCH_UNROLL
    for (int power = 0; power < To; ++power) {
      const auto both = [&](int point) BENCH_INLINE {
        return power % 2 == 0 ? hn::Add(from[point], from[point + 1]) : hn::Sub(from[point], from[point + 1]);
      };
      const Vector ends = power == 0 ? from[0] : from[5];
      const auto factor = [&](int point) {
        return static_cast<float>(Transposed ? M::kValues[point][power] : M::kValues[power][point]);
      };
      Vector sum = hn::MulAdd(all(factor(1)), both(1), hn::Mul(all(factor(3)), both(3)));
      if (power == 0 || power == To - 1) sum = hn::MulAdd(all(factor(power == 0 ? 0 : 5)), ends, sum);
      to[power] = sum;
    }
  }
}

/// to = (M from M')', a vector of channels at a time. Every transform transposes its tile, so the two cancel.
template <class M, bool Transposed, bool FromPixels>
void transform_with(const Tile& tile, int64_t channels) {
  constexpr int kFrom = Transposed ? M::kRows : M::kColumns;
  constexpr int kTo = Transposed ? M::kColumns : M::kRows;
  constexpr bool kOverlaps = std::is_same_v<M, StridedInput> && Transposed;
  const int64_t ahead = tile.ahead;
  float* frequencies = tile.frequencies;
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    const auto place = [&](bool of_pixel, int element) BENCH_INLINE {
      float* at = (of_pixel ? tile.pixels[element] : frequencies + tile.planes[element]) + channel;
      __builtin_prefetch(
          at + (of_pixel ? ahead : 2 * kLineFloats));  // there are more streams than the processor follows
      return at;
    };
    Vector half[kTo][kFrom];
    BENCH_UNROLL
    for (int y = 0; y < kFrom; ++y) {
      Vector line[kFrom];
      Vector turned[kTo];
      BENCH_UNROLL
      for (int x = 0; x < kFrom; ++x) line[x] = load(place(FromPixels, y * kFrom + x));
      transform_line<M, Transposed>(line, turned);
      BENCH_UNROLL
      for (int x = 0; x < kTo; ++x) half[x][y] = turned[x];
    }
    BENCH_UNROLL
    for (int x = 0; x < kTo; ++x) {
      Vector line[kTo];
      transform_line<M, Transposed>(half[x], line);
      BENCH_UNROLL
      for (int y = 0; y < kTo; ++y) {
        float* to = place(!FromPixels, x * kTo + y);
        store(kOverlaps && (x == 0 || y == 0) ? hn::Add(line[y], load(to)) : line[y], to);
      }
    }
  }
}

void transform_any(const Scheme& scheme, Transform transform, const Tile& tile, int64_t channels) {
  // In Transform's order.
  constexpr std::array kAtStride1 = {transform_with<Input, false, true>, transform_with<Filter, false, true>,
                                     transform_with<Output, false, false>,
                                     transform_with<Filter, true, false>, transform_with<Output, true, true>};
  constexpr std::array kAtStride2 = {
      transform_with<StridedInput, false, true>,   transform_with<StridedFilter, false, true>,
      transform_with<StridedOutput, false, false>, transform_with<StridedFilter, true, false>,
      transform_with<StridedOutput, true, true>,   transform_with<StridedInput, true, false>};
  const auto index = static_cast<size_t>(transform);
  (scheme.stride == 1 ? kAtStride1.at(index) : kAtStride2.at(index))(tile, channels);
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(transform_any);

void transform_tile(const Scheme& scheme, Transform transform, const Tile& tile, int64_t channels) {
  HWY_DYNAMIC_DISPATCH(transform_any)(scheme, transform, tile, channels);
}

}  // namespace bench::kernels
#endif
