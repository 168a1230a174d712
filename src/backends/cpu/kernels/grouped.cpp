// A direct convolution whose lanes are channels. A depthwise one multiplies them side by side. Any other
// broadcasts each input of the groups that a vector touches, against weights that are zero in the other
// groups' lanes. Pixels whose filters overhang the image alike are taken together, so no padding is ever
// read.
#include <map>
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
  int64_t height, width, channels;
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
  Pass(const ConvShape& shape, bool backward)
      : s(shape),
        transposed(backward),
        read(backward ? Images{s.out_height(), s.out_width(), s.out} : Images{s.height, s.width, s.in}),
        made(backward ? Images{s.height, s.width, s.in} : Images{s.out_height(), s.out_width(), s.out}),
        down(stretches_of(s, backward, made.height, read.height)),
        across(stretches_of(s, backward, made.width, read.width)),
        depthwise(s.groups == s.in && s.groups == s.out) {
    const int64_t made_group = made.channels / s.groups;
    const int64_t read_group = read.channels / s.groups;
    for (int64_t at = 0; at < made.channels; at += kLanes) {
      const int64_t first = at / made_group * read_group;
      const int64_t end = ceil_div(std::min(at + kLanes, made.channels), made_group) * read_group;
      spans.push_back({first, depthwise ? 1 : end - first, floats});
      floats += s.size * s.size * spans.back().count * kLanes;
    }
  }

  /// Calls visit(a weight's place in the filters, its place when packed).
  template <class Visit>
  void for_each_weight(const Visit& visit) const {
    const int64_t taps = s.size * s.size;
    const int64_t width = s.in / s.groups;
    for (int64_t out = 0; out < s.out; ++out) {
      const int64_t first = out / (s.out / s.groups) * width;
      for (int64_t in = first; in < first + width; ++in) {
        const auto [to, from] = transposed ? std::pair(in, out) : std::pair(out, in);
        const Span span = spans[to / kLanes];
        const int64_t place = span.weights + (depthwise ? 0 : from - span.first) * kLanes + to % kLanes;
        for (int64_t tap = 0; tap < taps; ++tap)
          visit((out * taps + tap) * width + in - first, place + tap * span.count * kLanes);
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
            taps.emplace_back(y * s.size + x, (below * read.width + beside) * read.channels);
        }
        Pixels pixels;
        for (int64_t image = begin / made.height; image * made.height < end; ++image) {
          for (const auto& [y, top] : lines) {
            const int64_t line = image * made.height + y;
            if (line < begin || line >= end) continue;
            for (const auto& [x, left] : columns) {
              pixels.from[pixels.count] =
                  from + ((image * read.height + top) * read.width + left) * read.channels;
              pixels.to[pixels.count] = to + (line * made.width + x) * made.channels;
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
    const int64_t most = ceil_div(65'536, made.width * made.channels);
    share_out(pool, s.batch * made.height, [&](const Share& share) {
      for (int64_t begin = share.begin; begin < share.end; begin += most)
        task(share.part, begin, std::min(begin + most, share.end));
    });
  }

  /// The inputs that a vector of channels reads, and where its weights are packed, by tap and input.
  struct Span {
    int64_t first, count, weights;
  };

  const ConvShape& s;
  bool transposed;
  Images read, made;
  Stretches down, across;
  bool depthwise;
  std::vector<Span> spans;
  int64_t floats = 0;
};

/// Calls step(the packed weights' place, a function that gives a pixel's inputs for them).
template <class Step>
HWY_INLINE void for_each_step(const Pass& pass, const Pixels& pixels, const Taps& taps, int64_t at,
                              int64_t lanes, const Step& step) {
  const Pass::Span span = pass.spans[at / kLanes];
  if (pass.depthwise) {
    for (const auto& [tap, offset] : taps) {
      const int64_t place = offset + at;
      step(span.weights + tap * kLanes,
           [&](int i) BENCH_INLINE { return load(pixels.from[i] + place, lanes); });
    }
    return;
  }
  for (const auto& [tap, offset] : taps) {
    int64_t weights = span.weights + tap * span.count * kLanes;
    const int64_t first = offset + span.first;
    for (int64_t place = first; place < first + span.count; ++place, weights += kLanes)
      step(weights, [&](int i) BENCH_INLINE { return all(pixels.from[i][place]); });
  }
}

HWY_NOINLINE void convolve_tile(const Pass& pass, const Pixels pixels, const Taps& taps, const float* packed,
                                const float* bias) {
  for_each_vector(pass.made.channels, [&](int64_t at, int64_t lanes) BENCH_INLINE {
    Vector sums[kPixels];
    BENCH_UNROLL
    for (Vector& sum : sums) sum = bias != nullptr ? load(bias + at, lanes) : zeros();
    for_each_step(pass, pixels, taps, at, lanes, [&](int64_t place, const auto& input) BENCH_INLINE {
      const Vector weight = load(packed + place);
      BENCH_UNROLL
      for (int i = 0; i < kPixels; ++i) sums[i] = hn::MulAdd(input(i), weight, sums[i]);
    });
    BENCH_UNROLL
    for (int i = 0; i < kPixels; ++i) store(sums[i], pixels.to[i] + at, lanes);
  });
}

/// `pixels.to` holds the output's gradient.
HWY_NOINLINE void correlate_tile(const Pass& pass, const Pixels pixels, const Taps& taps, float* packed) {
  for_each_vector(pass.made.channels, [&](int64_t at, int64_t lanes) BENCH_INLINE {
    Vector dy[kPixels];
    BENCH_UNROLL
    for (int i = 0; i < kPixels; ++i) dy[i] = i < pixels.count ? load(pixels.to[i] + at, lanes) : zeros();
    for_each_step(pass, pixels, taps, at, lanes, [&](int64_t place, const auto& input) BENCH_INLINE {
      Vector sums[2] = {load(packed + place), zeros()};
      BENCH_UNROLL
      for (int i = 0; i < kPixels; ++i) sums[i % 2] = hn::MulAdd(input(i), dy[i], sums[i % 2]);
      store(hn::Add(sums[0], sums[1]), packed + place);
    });
  });
}

void convolve_groups(const Pool& pool, const ConvShape& shape, bool transposed, const float* x,
                     const float* weight, const float* bias, float* y, const Moments& moments) {
  const Pass pass(shape, transposed);
  const Buffer packed(pass.floats, 0.0F);
  pass.for_each_weight([&](int64_t own, int64_t place) { packed[place] = weight[own]; });
  const auto [height, width, channels] = pass.made;
  const MomentSums sums(pool, channels, moments);
  pass.for_each_chunk(pool, [&](int64_t part, int64_t begin, int64_t end) {
    pass.for_each_tile(begin, end, x, y, [&](const Pixels& pixels, const Taps& taps) {
      convolve_tile(pass, pixels, taps, packed.get(), bias);
    });
    sums.add({0, (end - begin) * pass.made.width, 0, pass.made.channels, part},
             y + begin * pass.made.width * pass.made.channels);
  });
  sums.finish(shape.batch * height * width);
}

void correlate_groups(const Pool& pool, const ConvShape& shape, const float* x, const float* dy,
                      float* dweight) {
  const Pass pass(shape, /*backward=*/false);
  const PartialSums sums(pool.threads, pass.floats);
  pass.for_each_chunk(pool, [&](int64_t part, int64_t begin, int64_t end) {
    pass.for_each_tile(begin, end, x, const_cast<float*>(dy), [&](const Pixels& pixels, const Taps& taps) {
      correlate_tile(pass, pixels, taps, sums.of(part));
    });
  });
  const float* totals = sums.total();
  pass.for_each_weight([&](int64_t own, int64_t place) { dweight[own] = totals[place]; });
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(convolve_groups);
HWY_EXPORT(correlate_groups);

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
