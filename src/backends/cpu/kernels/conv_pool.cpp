// With a handful of channels a library's convolution spends its time moving data. Here a sample stays in the
// L1 cache from input to pooled output, and the unpooled image is never stored.
#include "conv_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "conv_pool.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "conv_pool-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

HWY_INLINE void pool_window(const NarrowVector (&sums)[4], float* y, uint8_t* winners) {
  hn::Vec<hn::RebindToSigned<Narrow>> winner;
  hn::StoreU(pooled(Narrow(), sums, winner), Narrow(), y);
  const hn::Rebind<uint8_t, Narrow> bytes;
  hn::StoreU(hn::DemoteTo(bytes, winner), bytes, winners);
}

/// Vectors run across output channels. `filters` is [tap][channel] with the bias as a last tap, `stride`
/// wide. Eight accumulators hide the latency of multiply-adds: two windows of one vector, or one window of
/// two. `In` is the number of input channels, or 0 if it is known only at run time.
template <int Windows, int Vectors, int In>
HWY_NOINLINE void forward_sample(const Sample& sample, const float* filters, int64_t stride, float* y,
                                 uint8_t* winners) {
  const int64_t in = In > 0 ? In : sample.shape.in;
  const int64_t out = sample.shape.out;
  const int64_t row = sample.row;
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
        pool_window(sums[i / Vectors][i % Vectors], y + at, winners + at);
      }
    }
  }
}

void forward_samples(const PooledShape& shape, const Share& share, const float* x, const float* weight,
                     const float* bias, float* y, uint8_t* winners) {
  const int64_t first = share.begin + conv_pool_across_samples(shape, share, x, weight, bias, y, winners);
  if (first == share.end) return;
  const Sample sample(shape);
  const int64_t stride = round_up(shape.out, 2 * kNarrowLanes);
  const int64_t taps = kSize * kSize * shape.in;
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
  const Buffer values(shape.outputs + 2 * stride);
  const Buffer<uint8_t> positions(shape.outputs + 2 * stride);
  for (int64_t index = first; index < share.end; ++index) {
    shape.pad(x + index * shape.inputs, sample.padded.get());
    forward(sample, filters.get(), stride, values.get(), positions.get());
    std::copy_n(values.get(), shape.outputs, y + index * shape.outputs);
    std::copy_n(positions.get(), shape.outputs, winners + index * shape.outputs);
  }
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(forward_samples);

bool conv_pool_fits(const ConvShape& shape) {
  constexpr int64_t kMostPixels = 65'535;  // a thread holds several copies of a picture
  return shape.size == 5 && shape.stride == 1 && shape.out_height() >= 2 && shape.out_width() >= 2 &&
         PooledShape(shape).pixels <= kMostPixels;
}

void conv_pool_forward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight,
                       const float* bias, float* y, uint8_t* winners) {
  share_out(pool, shape.batch, [&](const Share& share) {
    HWY_DYNAMIC_DISPATCH(forward_samples)(PooledShape(shape), share, x, weight, bias, y, winners);
  });
}

}  // namespace bench::kernels
#endif
