// Copies a product's factors into the order in which its tiles read them. Included once for each SIMD target,
// after highway.h.
#if defined(BENCH_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef BENCH_PACK_INL_H
#undef BENCH_PACK_INL_H
#else
#define BENCH_PACK_INL_H
#endif

#include "words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {

inline constexpr int64_t kPanel = kTileVectors * kLanes;

// A factor is `lines` x `depth`: A as it is, and B transposed. These two read vectors of words from one, in
// the way that it lies in memory. A run is what lies along memory, and `at` counts words within it.

template <class Words, class Value = float>
struct AlongDepth {
  AlongDepth(const MatrixOf<Value>& factor, int64_t lines, int64_t depth)
      : runs(lines), length(ceil_div(depth, Words::kValues)), factor_(factor), depth_(depth) {}

  HWY_INLINE const Value* place(int64_t run, int64_t at) const {
    return factor_.values + run * factor_.row_stride + at * Words::kValues;
  }
  HWY_INLINE bool is_whole(int64_t /*run*/, int64_t at) const {
    return (at + kLanes) * Words::kValues <= depth_;
  }
  HWY_INLINE Vector whole(int64_t run, int64_t at) const {
    return Words::along(place(run, at), kLanes * Words::kValues);
  }
  HWY_INLINE Vector edge(int64_t run, int64_t at) const {
    return Words::along(place(run, at), depth_ - at * Words::kValues);
  }
  HWY_INLINE void prefetch(int64_t run, int64_t at) const {
    for (int i = 0; i < Words::kValues; ++i) __builtin_prefetch(place(run, at) + i * kLanes, 0, 2);
  }

  int64_t runs, length;

 private:
  MatrixOf<Value> factor_;
  int64_t depth_;
};

template <class Words, class Value = float>
struct AcrossDepth {
  AcrossDepth(const MatrixOf<Value>& factor, int64_t lines, int64_t depth)
      : runs(ceil_div(depth, Words::kValues)), length(lines), factor_(factor), depth_(depth) {}

  HWY_INLINE const Value* place(int64_t run, int64_t at) const {
    return factor_.values + run * Words::kValues * factor_.column_stride + at;
  }
  HWY_INLINE bool is_whole(int64_t run, int64_t at) const { return at + kLanes <= length && has_both(run); }
  HWY_INLINE Vector whole(int64_t run, int64_t at) const {
    return Words::across(place(run, at), place(run, at) + factor_.column_stride, kLanes);
  }
  HWY_INLINE Vector edge(int64_t run, int64_t at) const {
    return Words::across(place(run, at), has_both(run) ? place(run, at) + factor_.column_stride : nullptr,
                         length - at);
  }
  HWY_INLINE void prefetch(int64_t run, int64_t at) const {
    for (int i = 0; i < Words::kValues; ++i)
      __builtin_prefetch(place(run, at) + i * factor_.column_stride, 0, 2);
  }

  int64_t runs, length;

 private:
  HWY_INLINE bool has_both(int64_t run) const { return (run + 1) * Words::kValues <= depth_; }

  MatrixOf<Value> factor_;
  int64_t depth_;
};

/// Stores each run's vectors at place(run, at), whole, with zeros after its end.
template <bool FromMemory = true, class Source, class Place>
HWY_INLINE void copy_runs(const Source source, const Place place) {
  constexpr int64_t kAhead = 8;
  for (int64_t run = 0; run < source.runs; ++run) {
    const int64_t ahead = std::min(run + kAhead, source.runs - 1);
    int64_t at = 0;
    for (; source.is_whole(run, at); at += kLanes) {
      if (FromMemory) source.prefetch(ahead, at);
      store(source.whole(run, at), place(run, at));
    }
    for (; at < source.length; at += kLanes) store(source.edge(run, at), place(run, at));
  }
}

/// Stores vectors that cross the runs: word `at` of those from `run` on goes to place(run) + at * stride.
template <class Source, class Place>
HWY_INLINE void transpose_runs(const Source source, const Place place, int64_t stride, bool padded = true) {
  for (int64_t run = 0; run < source.runs; run += kLanes) {
    const int64_t runs = std::min(kLanes, source.runs - run);
    const int64_t ahead = run + 2 * kLanes <= source.runs ? run + kLanes : run;
    for (int64_t at = 0; at < source.length; at += kLanes) {
      float* to = place(run) + at * stride;
      Vector square[kLanes];
      if (runs == kLanes && source.is_whole(run + kLanes - 1, at)) {
        BENCH_UNROLL
        for (int i = 0; i < kLanes; ++i) {
          source.prefetch(ahead + i, at);
          square[i] = source.whole(run + i, at);
        }
      } else {
        HWY_ALIGN float edge[kLanes * kLanes];
        for (int i = 0; i < kLanes; ++i)
          store(i < runs ? source.edge(run + i, at) : zeros(), edge + i * kLanes);
        BENCH_UNROLL
        for (int i = 0; i < kLanes; ++i) square[i] = load(edge + i * kLanes);
      }
      transpose_square(square);
      BENCH_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        if (at + i < source.length) store(square[i], to + i * stride, padded ? kLanes : runs);
      }
    }
  }
}

/// The words lie the way that A's values do, in runs that are `stride` apart and have room for whole vectors.
template <class Words>
HWY_NOINLINE Matrix pack_rows(const Matrix& a, int64_t rows, int64_t depth, float* to, int64_t stride) {
  const auto place = [=](int64_t run, int64_t at) { return to + run * stride + at; };
  if (a.column_stride == 1) {
    copy_runs(AlongDepth<Words>(a, rows, depth), place);
    return {to, stride};
  }
  copy_runs(AcrossDepth<Words>(a, rows, depth), place);
  return {to, 1, stride};
}

/// Panel p's step k is at to + (p * words + k) * kPanel.
template <class Words, class Value>
HWY_NOINLINE void pack_panels(const MatrixOf<Value>& b, int64_t depth, int64_t columns, float* to) {
  const int64_t words = ceil_div(depth, Words::kValues);
  const auto place = [=](int64_t k, uint64_t column) {
    return to + (column / kPanel * words + k) * kPanel + column % kPanel;
  };
  if (b.column_stride == 1) {
    copy_runs(AcrossDepth<Words, Value>(b.transposed(), columns, depth), place);
  } else {
    transpose_runs(
        AlongDepth<Words, Value>(b.transposed(), columns, depth),
        [=](int64_t column) { return place(0, column); }, kPanel);
  }
}

}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
