// A few channels leave most of a vector empty. So here each lane is a sample, and the weights are broadcast.
// The sums are in the same order as in conv_pool.cpp, so a sample's outputs do not depend on which takes it.
#include "conv_pool.h"

#include "product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "conv_pool_lanes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "conv_pool-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

constexpr int kMostChannels = kRegisters == 32 ? 6 : 2;

/// A vector for each value of a group of samples.
struct Group {
  explicit Group(const ConvShape& conv)
      : shape(conv),
        width(conv.width + 2 * conv.padding),
        plane((conv.height + 2 * conv.padding) * width),
        inputs(conv.height * conv.width * conv.in),
        outputs(conv.out_height() / 2 * (conv.out_width() / 2) * conv.out),
        padded(conv.in * plane * kLanes, 0.0F),
        turned(round_up(std::max(inputs, outputs), kLanes) * kLanes),
        values(outputs * kLanes),
        positions(outputs * kLanes) {}

  void read(const float* x, int64_t samples) const {
    const float* from = turned.get();
    transpose({x, inputs}, samples, inputs, turned.get(), kLanes);
    for (int64_t y = 0; y < shape.height; ++y) {
      for (int64_t c = 0; c < shape.in; ++c) {
        float* to = &padded[(c * plane + (y + shape.padding) * width + shape.padding) * kLanes];
        for (int64_t i = 0; i < shape.width; ++i)
          store(load(from + ((y * shape.width + i) * shape.in + c) * kLanes), to + i * kLanes);
      }
    }
  }

  template <class T>
  void write(const Buffer<>& vectors, int64_t samples, T* to) const {
    const int64_t stride = round_up(outputs, kLanes);
    transpose({vectors.get(), kLanes}, outputs, kLanes, turned.get(), stride);
    for (int64_t sample = 0; sample < samples; ++sample) {
      const float* from = &turned[sample * stride];
      for (int64_t i = 0; i < outputs; ++i) to[sample * outputs + i] = static_cast<T>(from[i]);
    }
  }

  const ConvShape& shape;
  int64_t width, plane, inputs, outputs;
  Buffer<> padded;  // [channel][pixel], with the zero border
  Buffer<> turned, values, positions;
};

/// Output channels from `first` on, a window at a time.
template <int Channels>
HWY_NOINLINE void convolve_and_pool(const Group& group, int64_t first, const float* weight,
                                    const float* bias) {
  const ConvShape s = group.shape;
  const Buffer filters(kSize * s.in * kSize * Channels);  // [row][input channel][column][output channel]
  for (int64_t channel = 0; channel < Channels; ++channel) {
    const float* from = weight + (first + channel) * kSize * kSize * s.in;
    for (int64_t tap = 0; tap < kSize * kSize; ++tap) {
      for (int64_t c = 0; c < s.in; ++c)
        filters[((tap / kSize * s.in + c) * kSize + tap % kSize) * Channels + channel] = *from++;
    }
  }
  const int64_t width = group.width;
  const int64_t plane = group.plane;
  const float* padded = group.padded.get();
  float* values = &group.values[first * kLanes];
  float* positions = &group.positions[first * kLanes];
  for (int64_t top = 0; top + 1 < s.out_height(); top += 2) {
    for (int64_t corner = top * width; corner + 1 < top * width + s.out_width(); corner += 2) {
      Vector sums[Channels][4];
      BENCH_UNROLL
      for (int i = 0; i < 4 * Channels; ++i) sums[i / 4][i % 4] = all(bias[first + i / 4]);
      const float* taps = filters.get();
#pragma GCC unroll 1
      for (int64_t y = 0; y < kSize; ++y) {
#pragma GCC unroll 1
        for (int64_t c = 0; c < s.in; ++c, taps += kSize * Channels) {
          const float* upper = padded + (c * plane + corner + y * width) * kLanes;
          const float* lower = upper + width * kLanes;
          BENCH_UNROLL
          for (int i = 0; i < kSize * Channels; ++i) {
            const Vector tap = all(taps[i]);
            BENCH_UNROLL
            for (int pixel = 0; pixel < 4; ++pixel) {
              Vector& sum = sums[i % Channels][pixel];
              sum = hn::MulAdd(load((pixel < 2 ? upper : lower) + (i / Channels + pixel % 2) * kLanes), tap,
                               sum);
            }
          }
        }
      }
      BENCH_UNROLL
      for (int i = 0; i < Channels; ++i) {
        Vector position;
        store(pooled(Tag(), sums[i], corner, width, position), values + i * kLanes);
        store(position, positions + i * kLanes);
      }
      values += s.out * kLanes;
      positions += s.out * kLanes;
    }
  }
}

int64_t forward_groups(const ConvShape& shape, const Share& share, const float* x, const float* weight,
                       const float* bias, float* y, uint16_t* winners) {
  const auto is_worth_it = [&](int64_t first) { return 2 * (share.end - first) > kLanes; };
  if (!is_worth_it(share.begin)) return 0;
  const Group group(shape);
  int64_t first = share.begin;
  for (; is_worth_it(first); first += kLanes) {
    const int64_t samples = std::min(kLanes, share.end - first);
    group.read(x + first * group.inputs, samples);
    int64_t channel = 0;
    for (; channel + kMostChannels <= shape.out; channel += kMostChannels)
      convolve_and_pool<kMostChannels>(group, channel, weight, bias);
    for (; kMostChannels > 4 && channel + 4 <= shape.out; channel += 4)
      convolve_and_pool<4>(group, channel, weight, bias);
    for (; channel + 2 <= shape.out; channel += 2) convolve_and_pool<2>(group, channel, weight, bias);
    if (channel < shape.out) convolve_and_pool<1>(group, channel, weight, bias);
    group.write(group.values, samples, y + first * group.outputs);
    group.write(group.positions, samples, winners + first * group.outputs);
  }
  return std::min(first, share.end) - share.begin;
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(forward_groups);

int64_t conv_pool_across_samples(const ConvShape& shape, const Share& share, const float* x,
                                 const float* weight, const float* bias, float* y, uint16_t* winners) {
  return HWY_DYNAMIC_DISPATCH(forward_groups)(shape, share, x, weight, bias, y, winners);
}

}  // namespace bench::kernels
#endif
