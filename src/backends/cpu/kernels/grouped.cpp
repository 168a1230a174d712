// A direct convolution whose lanes are channels. A depthwise one multiplies them side by side. Groups of g
// channels are g depthwise convolutions, of which number r has the weights from each channel c to channel c ^
// r, and changes its sums' lanes so. Pixels whose filters overhang the image alike are taken together, so no
// padding is ever read.
#include <map>
#include <utility>
#include <vector>

#include "moments.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "grouped.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

constexpr int kPixels = 8;

/// One side of a convolution.
struct Images {
  int64_t height, width;
};

/// A tap, and how far its pixel is from the first tap's.
using Taps = std::vector<std::pair<int32_t, int32_t>>;
/// Along one axis, the places that have the same taps, each with the place that its first tap reads.
using Stretches = std::map<Taps, std::vector<std::pair<int32_t, int32_t>>>;

Stretches stretches_of(const ConvShape& s, bool transposed, int64_t made, int64_t read) {
  Stretches all;
  Taps taps;
  for (int64_t place = 0; place < made; ++place) {
    taps.clear();
    int64_t first = 0;
    for (int64_t tap = 0; tap < s.size; ++tap) {
      const int64_t spread = place + s.padding - tap;
      const int64_t source = transposed ? spread / s.stride : place * s.stride - s.padding + tap;
      if (source < 0 || source >= read || (transposed && spread % s.stride != 0)) continue;
      if (taps.empty()) first = source;
      taps.emplace_back(tap, source - first);
    }
    all[taps].emplace_back(place, first);
  }
  return all;
}

/// Some pixels with the same taps. The places beyond `count` repeat the last.
struct Pixels {
  int count = 0;
  const float* from[kPixels];
  float* to[kPixels];
};

/// The convolution, or for the input's gradient its transpose.
struct Pass {
  Pass(const ConvShape& shape, bool transposed)
      : s(shape),
        read(transposed ? Images{s.out_height(), s.out_width()} : Images{s.height, s.width}),
        made(transposed ? Images{s.height, s.width} : Images{s.out_height(), s.out_width()}),
        down(stretches_of(s, transposed, made.height, read.height)),
        across(stretches_of(s, transposed, made.width, read.width)),
        group(s.in / s.groups),
        floats(round_up(s.in, kLanes) * group * s.size * s.size),
        ahead(made.width >= 2 * kPixels ? 2 * kPixels * s.in : 0) {}

  /// Calls visit(a weight's place in the filters, its place when packed) for a vector of output channels.
  /// Packed, they go by vector, tap and r, and a lane has those of the channel that it reads.
  template <class Visit>
  void for_each_weight(int64_t vector, bool transposed, const Visit& visit) const {
    const int64_t taps = s.size * s.size;
    for (int64_t lane = 0; lane < std::min(kLanes, s.out - vector * kLanes); ++lane) {
      for (int64_t r = 0; r < group; ++r) {
        const int64_t own = (vector * kLanes + lane) * taps * group + ((lane ^ r) & (group - 1));
        const int64_t place = (vector * taps * group + r) * kLanes + (transposed ? lane : lane ^ r);
        for (int64_t tap = 0; tap < taps; ++tap) visit(own + tap * group, place + tap * group * kLanes);
      }
    }
  }

  /// Calls visit(pixels, taps) for those lines of `to`, which are counted through the batch.
  template <class Visit>
  void for_each_tile(int64_t begin, int64_t end, const float* from, float* to, const Visit& visit) const {
    Taps taps;
    for (const auto& [high, lines] : down) {
      for (const auto& [wide, columns] : across) {
        taps.clear();
        for (const auto& [y, below] : high) {
          for (const auto& [x, beside] : wide)
            taps.emplace_back((y * s.size + x) * group * kLanes, (below * read.width + beside) * s.in);
        }
        Pixels pixels;
        for (int64_t image = begin / made.height; image * made.height < end; ++image) {
          for (const auto& [y, top] : lines) {
            const int64_t line = image * made.height + y;
            if (line < begin || line >= end) continue;
            for (const auto& [x, left] : columns) {
              pixels.from[pixels.count] = from + ((image * read.height + top) * read.width + left) * s.in;
              pixels.to[pixels.count] = to + (line * made.width + x) * s.in;
              if (++pixels.count < kPixels) continue;
              visit(pixels, taps);
              pixels.count = 0;
            }
          }
        }
        if (pixels.count == 0) continue;
        std::fill(pixels.from + pixels.count, pixels.from + kPixels, pixels.from[pixels.count - 1]);
        std::fill(pixels.to + pixels.count, pixels.to + kPixels, pixels.to[pixels.count - 1]);
        visit(pixels, taps);
      }
    }
  }

  /// Calls task(thread, first line, end) for chunks that stay in the cache.
  template <class Task>
  void for_each_chunk(const Pool& pool, const Task& task) const {
    const int64_t most = ceil_div(65'536, made.width * s.in);
    share_out(pool, s.batch * made.height, [&](const Share& share) {
      for (int64_t begin = share.begin; begin < share.end; begin += most)
        task(share.part, begin, std::min(begin + most, share.end));
    });
  }

  const ConvShape& s;
  Images read, made;
  Stretches down, across;
  int64_t group, floats;
  int64_t ahead;  // how far to prefetch
};

/// Lane i takes lane i ^ r.
HWY_INLINE Vector swapped(Vector values, int64_t r) {
  const hn::RebindToSigned<Tag> d;
  return hn::TableLookupLanes(values, hn::IndicesFromVec(Tag(), hn::Xor(hn::Iota(d, 0), hn::Set(d, r))));
}

/// Calls visit(a tap's weights, a function that gives a pixel's inputs for it).
template <class Visit>
HWY_INLINE void for_each_tap(const Pixels& pixels, const Taps& taps, int64_t at, int64_t lanes,
                             const Visit& visit) {
  const float* from[kPixels];
  BENCH_UNROLL
  for (int i = 0; i < kPixels; ++i) from[i] = pixels.from[i] + at;
  for (const auto& tap : taps)
    visit(tap.first,
          [&, offset = int64_t{tap.second}](int i) BENCH_INLINE { return load(from[i] + offset, lanes); });
}

HWY_INLINE void prefetch(const Pass& pass, const Pixels& pixels, const Taps& taps, int64_t at) {
  if (pass.ahead == 0 || taps.empty()) return;
  const int64_t furthest = std::max(0, taps.back().second);
  BENCH_UNROLL
  for (int i = 0; i < kPixels; ++i) {
    __builtin_prefetch(pixels.from[i] + at + furthest + pass.ahead, 0, 2);
    __builtin_prefetch(pixels.to[i] + at + pass.ahead, 0, 2);
  }
}

/// Takes that many of a group's convolutions at once.
template <int Together>
HWY_NOINLINE void convolve_tile(const Pass& pass, const Pixels& pixels, const Taps& taps, const float* packed,
                                const float* bias) {
  const int64_t each = pass.group * pass.s.size * pass.s.size;
  for_each_vector(pass.s.in, [&](int64_t at, int64_t lanes) BENCH_INLINE {
    prefetch(pass, pixels, taps, at);
    Vector totals[kPixels];
    BENCH_UNROLL
    for (Vector& total : totals) total = bias != nullptr ? load(bias + at, lanes) : zeros();
    for (int64_t r = 0; r < pass.group; r += Together) {
      Vector sums[Together * kPixels];
      BENCH_UNROLL
      for (Vector& sum : sums) sum = zeros();
      const float* weights = packed + at * each + r * kLanes;
      for_each_tap(pixels, taps, at, lanes, [&](int64_t tap, const auto& input) BENCH_INLINE {
        BENCH_UNROLL
        for (int i = 0; i < Together * kPixels; ++i)
          sums[i] = hn::MulAdd(input(i / Together), load(weights + tap + i % Together * kLanes), sums[i]);
      });
      BENCH_UNROLL
      for (int i = 0; i < Together * kPixels; ++i)
        totals[i / Together] = hn::Add(totals[i / Together], swapped(sums[i], r + i % Together));
    }
    BENCH_UNROLL
    for (int i = 0; i < kPixels; ++i) store(totals[i], pixels.to[i] + at, lanes);
  });
}

/// `pixels.to` holds the output's gradient.
template <int Together>
HWY_NOINLINE void correlate_tile(const Pass& pass, const Pixels& pixels, const Taps& taps, float* packed) {
  const int64_t each = pass.group * pass.s.size * pass.s.size;
  for_each_vector(pass.s.in, [&](int64_t at, int64_t lanes) BENCH_INLINE {
    prefetch(pass, pixels, taps, at);
    for (int64_t r = 0; r < pass.group; r += Together) {
      Vector dy[Together * kPixels];
      BENCH_UNROLL
      for (int i = 0; i < Together * kPixels; ++i)
        dy[i] = i / Together < pixels.count
                    ? swapped(load(pixels.to[i / Together] + at, lanes), r + i % Together)
                    : zeros();
      float* weights = packed + at * each + r * kLanes;
      for_each_tap(pixels, taps, at, lanes, [&](int64_t tap, const auto& input) BENCH_INLINE {
        Vector sums[2] = {load(weights + tap), Together == 2 ? load(weights + tap + kLanes) : zeros()};
        BENCH_UNROLL
        for (int i = 0; i < Together * kPixels; ++i)
          sums[i % 2] = hn::MulAdd(input(i / Together), dy[i], sums[i % 2]);
        store(Together == 2 ? sums[0] : hn::Add(sums[0], sums[1]), weights + tap);
        if (Together == 2) store(sums[1], weights + tap + kLanes);
      });
    }
  });
}

constexpr int kTogether = kRegisters / 16;

void convolve_groups(const Pool& pool, const ConvShape& shape, bool transposed, const float* x,
                     const float* weight, const float* bias, float* y, const Moments& moments) {
  const Pass pass(shape, transposed);
  const Buffer packed(pass.floats);
  std::fill(&packed[pass.floats - pass.floats / ceil_div(shape.in, kLanes)], &packed[pass.floats], 0.0F);
  for_each(sized_for(pool, pass.floats, 4096), ceil_div(shape.in, kLanes), [&](int64_t vector) {
    pass.for_each_weight(vector, transposed,
                         [&](int64_t own, int64_t place) { packed[place] = weight[own]; });
  });
  const MomentSums sums(pool, shape.in, moments);
  // NOLINTNEXTLINE(misc-redundant-expression): with 16 registers the two are the same
  const auto convolve = pass.group > 1 ? convolve_tile<kTogether> : convolve_tile<1>;
  pass.for_each_chunk(pool, [&](int64_t part, int64_t begin, int64_t end) {
    pass.for_each_tile(begin, end, x, y, [&](const Pixels& pixels, const Taps& taps) {
      convolve(pass, pixels, taps, packed.get(), bias);
    });
    sums.add({0, (end - begin) * pass.made.width, 0, shape.in, part}, y + begin * pass.made.width * shape.in);
  });
  sums.finish(shape.batch * pass.made.height * pass.made.width);
}

void correlate_groups(const Pool& pool, const ConvShape& shape, const float* x, const float* dy,
                      float* dweight) {
  const Pass pass(shape, /*transposed=*/false);
  const int64_t parts = parts_for(pool, shape.batch * pass.made.height);
  const Buffer sums(parts * pass.floats);
  // NOLINTNEXTLINE(misc-redundant-expression)
  const auto correlate = pass.group > 1 ? correlate_tile<kTogether> : correlate_tile<1>;
  std::vector<char> begun(parts);
  pass.for_each_chunk(pool, [&](int64_t part, int64_t begin, int64_t end) {
    float* own = &sums[part * pass.floats];
    if (std::exchange(begun[part], 1) == 0) std::fill_n(own, pass.floats, 0.0F);
    pass.for_each_tile(begin, end, x, const_cast<float*>(dy),
                       [&](const Pixels& pixels, const Taps& taps) { correlate(pass, pixels, taps, own); });
  });
  const int64_t each = pass.floats / ceil_div(shape.in, kLanes);
  for_each(sized_for(pool, pass.floats, 4096), pass.floats / each, [&](int64_t vector) {
    for (int64_t part = 1; part < parts; ++part)
      add_row(each, &sums[part * pass.floats + vector * each], &sums[vector * each]);
    pass.for_each_weight(vector, /*transposed=*/false,
                         [&](int64_t own, int64_t place) { dweight[own] = sums[place]; });
  });
}

int64_t widest_group() { return kLanes; }

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(convolve_groups);
HWY_EXPORT(correlate_groups);
HWY_EXPORT(widest_group);

bool grouped_fits(const ConvShape& shape) {
  return shape.in == shape.out && HWY_DYNAMIC_DISPATCH(widest_group)() % (shape.in / shape.groups) == 0 &&
         shape.height * shape.width * shape.in * shape.size <= INT32_MAX;
}

void grouped_forward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight, float* y,
                     const Moments& moments, const float* bias) {
  HWY_DYNAMIC_DISPATCH(convolve_groups)(pool, shape, /*transposed=*/false, x, weight, bias, y, moments);
}

void grouped_backward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight,
                      const float* dy, float* dx, float* dweight) {
  HWY_DYNAMIC_DISPATCH(correlate_groups)(pool, shape, x, dy, dweight);
  if (dx != nullptr)
    HWY_DYNAMIC_DISPATCH(convolve_groups)(pool, shape, /*transposed=*/true, dy, weight, nullptr, dx, {});
}

}  // namespace bench::kernels
#endif
