// A few channels leave most of a vector empty. So here each lane is a sample, and the weights are broadcast.
// The sums are in the same order as in conv_pool.cpp, so a sample's outputs do not depend on which takes it.
#include <bit>
#include <cstring>

#include "conv_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "conv_pool_lanes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "planes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

constexpr int kMostChannels = kRegisters == 32 ? 6 : 2;

/// How many output channels are summed at once, when that many are left.
constexpr int64_t channels_at_once(int64_t left) {
  return left >= kMostChannels ? kMostChannels : left >= 4 ? 4 : std::min<int64_t>(left, 2);
}

/// A vector for each input of a group of samples, and for each output of one row of windows.
struct Group {
  Group(const PooledShape& sizes, const float* weight)
      : shape(sizes),
        row_outputs(shape.across * shape.out),
        filters(shape.out * kSize * kSize * shape.in),
        inputs(shape),
        values(round_up(row_outputs, kLanes) * kLanes, 0.0F),
        winners(round_up(row_outputs, 4 * kLanes) * kLanes, 0) {
    float* to = filters.get();
    for (int64_t first = 0; first < shape.out; first += channels_at_once(shape.out - first)) {
      for (int64_t y = 0; y < kSize; ++y) {
        for (int64_t c = 0; c < shape.in; ++c) {
          for (int64_t x = 0; x < kSize; ++x) {
            for (int64_t out = first; out < first + channels_at_once(shape.out - first); ++out)
              *to++ = weight[((out * kSize + y) * kSize + x) * shape.in + c];
          }
        }
      }
    }
  }

  void write_values(int64_t samples, float* y) const {
    from_lanes([from = values.get()](int64_t i) { return from + i * kLanes; }, row_outputs, y, samples,
               shape.outputs);
  }

  /// Four at a time, as the bytes of a word.
  void write_winners(int64_t samples, uint8_t* to) const {
    static_assert(std::endian::native == std::endian::little);
    for (int64_t at = 0; at < row_outputs; at += 4 * kLanes) {
      Vector square[kLanes];
      BENCH_UNROLL
      for (int64_t i = 0; i < kLanes; ++i) {
        auto word = hn::Zero(Integers());
        BENCH_UNROLL
        for (int byte = 3; byte >= 0; --byte)
          word = hn::Or(hn::ShiftLeft<8>(word), hn::Load(Integers(), &winners[(at + 4 * i + byte) * kLanes]));
        square[i] = hn::BitCast(Tag(), word);
      }
      transpose_square(square);
      for (int64_t i = 0; i < samples; ++i)
        std::memcpy(to + i * shape.outputs + at, &square[i], std::min(4 * kLanes, row_outputs - at));
    }
  }

  const PooledShape& shape;
  int64_t row_outputs;
  Buffer<> filters;  // [channels at once][row][input channel][column][output channel]
  Planes inputs;
  Buffer<> values;
  Buffer<int32_t> winners;
};

/// Output channels from `first` on, in a row of windows.
template <int Channels>
HWY_NOINLINE void convolve_and_pool(const Group& group, int64_t row, int64_t first, const float* bias) {
  const PooledShape s = group.shape;
  const float* filters = &group.filters[first * kSize * kSize * s.in];
  const float* corner = group.inputs.row(0, 2 * row);
  float* values = &group.values[first * kLanes];
  int32_t* winners = &group.winners[first * kLanes];
  for (int64_t window = 0; window < s.across; ++window, corner += 2 * kLanes) {
    Vector sums[Channels][4];
    BENCH_UNROLL
    for (int i = 0; i < 4 * Channels; ++i) sums[i / 4][i % 4] = all(bias[first + i / 4]);
    const float* taps = filters;
#pragma GCC unroll 1
    for (int64_t y = 0; y < kSize; ++y) {
#pragma GCC unroll 1
      for (int64_t c = 0; c < s.in; ++c, taps += kSize * Channels) {
        const float* upper = corner + (c * s.pixels + y * s.padded_width) * kLanes;
        const float* lower = upper + s.padded_width * kLanes;
        BENCH_UNROLL
        for (int i = 0; i < kSize * Channels; ++i) {
          const Vector tap = all(taps[i]);
          BENCH_UNROLL
          for (int pixel = 0; pixel < 4; ++pixel) {
            Vector& sum = sums[i % Channels][pixel];
            sum =
                hn::MulAdd(load((pixel < 2 ? upper : lower) + (i / Channels + pixel % 2) * kLanes), tap, sum);
          }
        }
      }
    }
    BENCH_UNROLL
    for (int i = 0; i < Channels; ++i) {
      hn::Vec<Integers> winner;
      store(pooled(Tag(), sums[i], winner), values + i * kLanes);
      hn::Store(winner, Integers(), winners + i * kLanes);
    }
    values += s.out * kLanes;
    winners += s.out * kLanes;
  }
}

int64_t forward_groups(const PooledShape& shape, const Share& share, const float* x, const float* weight,
                       const float* bias, float* y, uint8_t* winners) {
  if (!makes_a_group(share, share.begin)) return 0;
  const Group group(shape, weight);
  int64_t first = share.begin;
  for (; makes_a_group(share, first); first += kLanes) {
    const int64_t samples = std::min(kLanes, share.end - first);
    group.inputs.read(x + first * shape.inputs, samples);
    for (int64_t row = 0; row < shape.down; ++row) {
      for (int64_t channel = 0, count = 0; channel < shape.out; channel += count) {
        count = channels_at_once(shape.out - channel);
        const auto convolve = count == kMostChannels ? convolve_and_pool<kMostChannels>
                              : count == 4           ? convolve_and_pool<4>
                              : count == 2           ? convolve_and_pool<2>
                                                     : convolve_and_pool<1>;
        convolve(group, row, channel, bias);
      }
      const int64_t at = first * shape.outputs + row * group.row_outputs;
      group.write_values(samples, y + at);
      group.write_winners(samples, winners + at);
    }
  }
  return std::min(first, share.end) - share.begin;
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(forward_groups);

int64_t conv_pool_across_samples(const PooledShape& shape, const Share& share, const float* x,
                                 const float* weight, const float* bias, float* y, uint8_t* winners) {
  return HWY_DYNAMIC_DISPATCH(forward_groups)(shape, share, x, weight, bias, y, winners);
}

}  // namespace bench::kernels
#endif
