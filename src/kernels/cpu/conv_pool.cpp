// With a handful of channels a library's convolution spends its time moving data. Here a sample stays in the
// L1 cache from input to pooled output, the unpooled image is never stored, and the backward pass visits only
// the winner of each 2x2 window: a quarter of the work. It does not skip the zeros that ReLU makes, since
// speed would then depend on the data and on how far training has come.
#include "conv_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "conv_pool.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "conv_pool-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

using Narrow =
    hn::CappedTag<float, 8>;  // for a few channels, of which a wider vector would be mostly padding
using NarrowVector = hn::Vec<Narrow>;
constexpr int64_t kNarrowLanes = hn::MaxLanes(Narrow());

/// One sample with its zero border, and the order of its pooling windows.
struct Sample {
  explicit Sample(const ConvShape& conv)
      : shape(conv),
        width(conv.width + 2 * conv.padding),
        pixels((conv.height + 2 * conv.padding) * width),
        row(width * conv.in),
        run(kSize * conv.in),
        windows(conv.out_height() / 2 * (conv.out_width() / 2)),
        outputs(windows * conv.out),
        corners(windows + 2),
        padded(pixels * conv.in + 2 * kLanes, 0.0F) {
    for (int64_t i = 0; i < windows + 2; ++i) {  // spare entries let windows be taken in groups
      const int64_t window = std::min(i, windows - 1);
      corners[i] = static_cast<int32_t>(
          2 * (window / (conv.out_width() / 2) * width + window % (conv.out_width() / 2)));
    }
  }

  int64_t first_pixel(int64_t y) const { return (y + shape.padding) * width + shape.padding; }

  void load(const float* x, int64_t index) const {
    const int64_t line = shape.width * shape.in;
    for (int64_t y = 0; y < shape.height; ++y) {
      std::copy_n(x + (index * shape.height + y) * line, line, &padded[first_pixel(y) * shape.in]);
    }
  }

  const ConvShape& shape;
  int64_t width, pixels;
  int64_t row;  // floats from one row of pixels to the next
  int64_t run;  // floats under one row of a filter
  int64_t windows, outputs;
  Buffer<int32_t> corners;  // each window's first pixel
  Buffer<> padded;
};

HWY_INLINE void pool_window(const NarrowVector (&sums)[4], int64_t corner, int64_t width, float* y,
                            uint16_t* winners) {
  NarrowVector position;
  hn::StoreU(pooled(Narrow(), sums, corner, width, position), Narrow(), y);
  const hn::Rebind<uint16_t, Narrow> shorts;
  hn::StoreU(hn::DemoteTo(shorts, hn::NearestInt(position)), shorts, winners);
}

/// Vectors run across output channels. `filters` is [tap][channel] with the bias as a last tap, `stride`
/// wide. Eight accumulators hide the latency of multiply-adds: two windows of one vector, or one window of
/// two. `In` is the number of input channels, or 0 if it is known only at run time.
template <int Windows, int Vectors, int In>
HWY_NOINLINE void forward_sample(const Sample& sample, const float* filters, int64_t stride, float* y,
                                 uint16_t* winners) {
  const int64_t in = In > 0 ? In : sample.shape.in;
  const int64_t out = sample.shape.out;
  const int64_t row = sample.row;
  const int64_t width = sample.width;
  for (int64_t window = 0; window < sample.windows; window += Windows) {
    for (int64_t channel = 0; channel < out; channel += Vectors * kNarrowLanes) {
      NarrowVector sums[Windows][Vectors][4];
      const float* corners[Windows];
      BENCH_UNROLL
      for (int i = 0; i < Windows * Vectors * 4; ++i) {
        const int v = i / 4 % Vectors;
        sums[i / 4 / Vectors][v][i % 4] =
            hn::Load(Narrow(), filters + kSize * kSize * in * stride + channel + v * kNarrowLanes);
      }
      BENCH_UNROLL
      for (int w = 0; w < Windows; ++w) corners[w] = &sample.padded[sample.corners[window + w] * in];

      const float* taps = filters + channel;
#pragma GCC unroll 1
      for (int64_t top = 0; top < kSize * row; top += row, taps += kSize * in * stride) {
#pragma GCC unroll 1
        for (int64_t c = 0; c < in; ++c) {
          BENCH_UNROLL
          for (int x = 0; x < kSize; ++x) {
            NarrowVector weights[Vectors];
            BENCH_UNROLL
            for (int v = 0; v < Vectors; ++v)
              weights[v] = hn::Load(Narrow(), taps + (c * kSize + x) * stride + v * kNarrowLanes);
            BENCH_UNROLL
            for (int i = 0; i < Windows * 4; ++i) {
              const NarrowVector value =
                  hn::Set(Narrow(), corners[i / 4][top + i % 4 / 2 * row + c + (x + i % 2) * in]);
              BENCH_UNROLL
              for (int v = 0; v < Vectors; ++v)
                sums[i / 4][v][i % 4] = hn::MulAdd(value, weights[v], sums[i / 4][v][i % 4]);
            }
          }
        }
      }
      // Lanes beyond the last channel spill into the next window's place, which is written after them.
      BENCH_UNROLL
      for (int i = 0; i < Windows * Vectors; ++i) {
        const int64_t at = (window + i / Vectors) * out + channel + i % Vectors * kNarrowLanes;
        pool_window(sums[i / Vectors][i % Vectors], sample.corners[window + i / Vectors], width, y + at,
                    winners + at);
      }
    }
  }
}

void forward_samples(const ConvShape& shape, const Share& share, const float* x, const float* weight,
                     const float* bias, float* y, uint16_t* winners) {
  const int64_t first = share.begin + conv_pool_across_samples(shape, share, x, weight, bias, y, winners);
  if (first == share.end) return;
  const Sample sample(shape);
  const int64_t stride = round_up(shape.out, 2 * kNarrowLanes);
  const int64_t taps = kSize * sample.run;
  const Buffer filters((taps + 1) * stride, 0.0F);
  for (int64_t out = 0; out < shape.out; ++out) {
    const float* from = weight + out * taps;
    for (int64_t pixel = 0; pixel < kSize * kSize; ++pixel) {
      for (int64_t c = 0; c < shape.in; ++c)
        filters[((pixel / kSize * shape.in + c) * kSize + pixel % kSize) * stride + out] = *from++;
    }
    filters[taps * stride + out] = bias[out];
  }
  // LeNet's two shapes get loops with constant offsets.
  const auto forward = shape.out <= kNarrowLanes
                           ? (shape.in == 1 ? forward_sample<2, 1, 1> : forward_sample<2, 1, 0>)
                           : (shape.in == 6 ? forward_sample<1, 2, 6> : forward_sample<1, 2, 0>);
  const Buffer values(sample.outputs + 2 * stride);
  const Buffer<uint16_t> positions(sample.outputs + 2 * stride);
  for (int64_t index = first; index < share.end; ++index) {
    sample.load(x, index);
    forward(sample, filters.get(), stride, values.get(), positions.get());
    std::copy_n(values.get(), sample.outputs, y + index * sample.outputs);
    std::copy_n(positions.get(), sample.outputs, winners + index * sample.outputs);
  }
}

/// Adds each winner's patch, times its gradient, to `dfilters`: [out][filter row][stride]. Vectors run along
/// a row of the patch, and the lanes beyond its end are never used.
template <class D, int Vectors>
HWY_NOINLINE void add_weight_gradient(const Sample& sample, const float* gradients, const uint16_t* winners,
                                      float* dfilters, int64_t stride) {
  using V = hn::Vec<D>;
  constexpr int64_t kWidth = hn::MaxLanes(D());
  const int64_t in = sample.shape.in;
  const int64_t out = sample.shape.out;
  const int64_t row = sample.row;
  const int64_t outputs = sample.outputs;
  const float* padded = sample.padded.get();
  for (int64_t channel = 0; channel < out; ++channel) {
    for (int64_t start = 0; start < sample.run; start += Vectors * kWidth) {
      constexpr int kSets = 2 / Vectors;  // ten sums hide the latency of multiply-adds
      V sums[kSets][kSize * Vectors];
      BENCH_UNROLL
      for (int i = 0; i < 2 * kSize; ++i) sums[i % kSets][i / kSets] = hn::Zero(D());
      const auto add = [&](int set, int64_t at) BENCH_INLINE {
        const V gradient = hn::Set(D(), gradients[at]);
        const float* patch = padded + winners[at] * in + start;
        BENCH_UNROLL
        for (int i = 0; i < kSize * Vectors; ++i)
          sums[set][i] = hn::MulAdd(
              gradient, hn::LoadU(D(), patch + i / Vectors * row + i % Vectors * kWidth), sums[set][i]);
      };
      int64_t at = channel;
      for (; at + (kSets - 1) * out < outputs; at += kSets * out) {
        BENCH_UNROLL
        for (int set = 0; set < kSets; ++set) add(set, at + set * out);
      }
      if (at < outputs) add(0, at);
      BENCH_UNROLL
      for (int i = 0; i < kSize * Vectors; ++i) {
        float* to = dfilters + (channel * kSize + i / Vectors) * stride + start + i % Vectors * kWidth;
        const V sum = kSets == 1 ? sums[0][i] : hn::Add(sums[0][i], sums[kSets - 1][i]);
        hn::Store(hn::Add(sum, hn::Load(D(), to)), D(), to);
      }
    }
  }
}

/// The input gradient. A window's four convolutions cover 6x6 pixels, whose gradient is summed in registers:
/// each channel adds its filter, shifted to where its winner lies, from a table of filters with zero borders.
class InputGradient {
 public:
  InputGradient(const Sample& sample, const float* weight)
      : sample_(sample),
        stride_(round_up((kSize + 1) * sample.shape.in, kVectors * kLanes)),
        filters_(sample.shape.out * 2 * kTableRows * stride_, 0.0F),
        shifts_(sample.width + 2),
        padded_(sample.pixels * sample.shape.in + stride_) {
    for (int64_t copy = 0; copy < 2 * sample.shape.out; ++copy) {
      for (int64_t y = 0; y < kSize; ++y) {
        std::copy_n(weight + (copy / 2 * kSize + y) * sample.run, sample.run,
                    &filters_[(copy * kTableRows + y + 1) * stride_ + copy % 2 * sample.shape.in]);
      }
    }
    for (int64_t i = 0; i < 4; ++i)
      shifts_[i / 2 * sample.width + i % 2] = (i % 2 * kTableRows + 1 - i / 2) * stride_;
  }

  void compute(const float* gradients, const uint16_t* winners, float* dx) const {
    const ConvShape& shape = sample_.shape;
    std::fill_n(padded_.get(), sample_.pixels * shape.in + stride_, 0.0F);
    for (int64_t y = 0; y < kSize + 1; y += kRows) {
      for (int64_t start = 0; start < stride_; start += kVectors * kLanes)
        add_rows(gradients, winners, y, start);
    }
    const int64_t line = shape.width * shape.in;
    for (int64_t y = 0; y < shape.height; ++y)
      std::copy_n(&padded_[sample_.first_pixel(y) * shape.in], line, dx + y * line);
  }

 private:
  static constexpr int kRows = kLanes == 16 ? 6 : 2;  // of a window's six, at a time
  static constexpr int kVectors = kLanes == 16 ? 3 : 5;
  static constexpr int64_t kTableRows = kSize + 2;

  HWY_NOINLINE void add_rows(const float* gradients, const uint16_t* winners, int64_t y,
                             int64_t start) const {
    const int64_t out = sample_.shape.out;
    const int64_t stride = stride_;
    const int64_t row = sample_.row;
    for (int64_t window = 0; window < sample_.windows; ++window, gradients += out, winners += out) {
      const int64_t corner = sample_.corners[window];
      Vector sums[kRows * kVectors];
      BENCH_UNROLL
      for (Vector& sum : sums) sum = hn::Zero(Tag());
      for (int64_t channel = 0; channel < out; ++channel) {
        const Vector gradient = hn::Set(Tag(), gradients[channel]);
        const float* filter =
            &filters_[(2 * kTableRows * channel + y) * stride + start + shifts_[winners[channel] - corner]];
        BENCH_UNROLL
        for (int i = 0; i < kRows * kVectors; ++i) {
          sums[i] = hn::MulAdd(
              gradient, hn::Load(Tag(), filter + i / kVectors * stride + i % kVectors * kLanes), sums[i]);
        }
      }
      float* patch = &padded_[corner * sample_.shape.in + y * row + start];
      BENCH_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i) {
        float* to = patch + i / kVectors * row + i % kVectors * kLanes;
        hn::StoreU(hn::Add(sums[i], hn::LoadU(Tag(), to)), Tag(), to);
      }
    }
  }

  const Sample& sample_;
  int64_t stride_;
  Buffer<> filters_;        // [channel][shifted right or not][row][stride_]
  Buffer<int64_t> shifts_;  // into filters_, by a winner's distance from its window's corner
  Buffer<> padded_;
};

/// `sums` gets this share's weight gradient, followed by its bias gradient.
void backward_samples(const ConvShape& shape, const Share& share, const float* x, const float* weight,
                      const float* y, const uint16_t* winners, const float* dy, float* dx, float* sums) {
  const Sample sample(shape);
  const int64_t stride = round_up(sample.run, 2 * kLanes);
  const Buffer dfilters(shape.out * kSize * stride, 0.0F);
  const Buffer dbiases(sample.outputs, 0.0F);
  const Buffer gradients(sample.outputs);
  const InputGradient input_gradient(sample, weight);

  const auto add_gradient =
      sample.run <= kNarrowLanes ? add_weight_gradient<Narrow, 1> : add_weight_gradient<Tag, 2>;
  for (int64_t index = share.begin; index < share.end; ++index) {
    const int64_t first = index * sample.outputs;
    for (int64_t i = 0; i < sample.outputs; ++i) {
      const float arriving = dy[first + i];
      gradients[i] = y[first + i] <= 0 ? 0 : arriving;
      dbiases[i] += gradients[i];
    }
    sample.load(x, index);
    add_gradient(sample, gradients.get(), winners + first, dfilters.get(), stride);
    if (dx == nullptr) continue;
    input_gradient.compute(gradients.get(), winners + first,
                           dx + index * shape.height * shape.width * shape.in);
  }

  for (int64_t i = 0; i < shape.out * kSize; ++i) sums = std::copy_n(&dfilters[i * stride], sample.run, sums);
  std::fill_n(sums, shape.out, 0.0F);
  for (int64_t at = 0; at < sample.outputs; at += shape.out) {
    for (int64_t out = 0; out < shape.out; ++out) sums[out] += dbiases[at + out];
  }
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(forward_samples);
HWY_EXPORT(backward_samples);

bool conv_pool_fits(const ConvShape& shape) {
  const int64_t pixels = (shape.height + 2 * shape.padding) * (shape.width + 2 * shape.padding);
  return shape.size == 5 && shape.stride == 1 && shape.out_height() >= 2 && shape.out_width() >= 2 &&
         pixels <= UINT16_MAX;
}

void conv_pool_forward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight,
                       const float* bias, float* y, uint16_t* winners) {
  share_out(pool, shape.batch, [&](const Share& share) {
    HWY_DYNAMIC_DISPATCH(forward_samples)(shape, share, x, weight, bias, y, winners);
  });
}

void conv_pool_backward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight,
                        const float* y, const uint16_t* winners, const float* dy, float* dx, float* dweight,
                        float* dbias) {
  const int64_t weights = shape.out * shape.size * shape.size * shape.in;
  const int64_t width = round_up(weights + shape.out, kLineFloats);
  const Buffer sums(parts_for(pool, shape.batch) * width);
  share_out(pool, shape.batch, [&](const Share& share) {
    HWY_DYNAMIC_DISPATCH(backward_samples)(shape, share, x, weight, y, winners, dy, dx,
                                           &sums[share.part * width]);
  });
  for (int64_t part = 1; part < parts_for(pool, shape.batch); ++part) {
    for (int64_t i = 0; i < weights + shape.out; ++i) sums[i] += sums[part * width + i];
  }
  std::copy_n(sums.get(), weights, dweight);
  std::copy_n(&sums[weights], shape.out, dbias);
}

}  // namespace bench::kernels
#endif
