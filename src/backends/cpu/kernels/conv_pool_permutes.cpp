// The backward pass with AVX-512. In conv_pool_backward.cpp each multiply-add waits for a vector from the
// cache. Here each lane has a winner of its own, and a permutation of one register gives every lane its
// operand.
#include <cstring>

#include "conv_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "conv_pool_permutes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "planes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3  // narrower vectors, and fewer of them, would gain nothing

constexpr int kPatch = kSize + 1;  // the pixels along a window's four convolutions

HWY_INLINE Vector permuted(Vector values, hn::Vec<Integers> lanes) {
  return hn::TableLookupLanes(values, hn::Indices512<float>{lanes.raw});
}

HWY_INLINE hn::Vec<Integers> plus(hn::Vec<Integers> lanes, int step) {
  return hn::Add(lanes, hn::Set(Integers(), step));
}

HWY_INLINE Vector through_relu(Vector gradient, hn::Vec<Integers> winners) {
  return hn::IfThenZeroElse(hn::RebindMask(Tag(), hn::TestBit(winners, hn::Set(Integers(), kStopped))),
                            gradient);
}

/// Lanes are output channels, of two windows if those fit. Each pixel is paired with the one below it, so
/// that a vector holds all that a row of a filter meets in both windows.
class WeightGradient {
 public:
  explicit WeightGradient(const PooledShape& shape)
      : shape_(shape),
        together_(2 * shape.out <= kLanes ? 2 : 1),
        steps_(ceil_div(shape.across, together_)),
        blocks_(ceil_div(shape.out, kLanes)),
        width_(round_up(shape.padded_width, kLanes)),
        rows_(2 * shape.down + kSize),
        planar_(shape.in * rows_ * width_, 0.0F),
        pairs_(2 * shape.in * rows_ * width_ + kLanes, 0.0F),
        gradients_(shape.down * steps_ * kLanes),
        lanes_(shape.down * steps_ * kLanes),
        winners_(shape.outputs + kLanes, 0),
        sums_(blocks_ * (shape.in * kTaps + 1) * kLanes, 0.0F) {}

  void add(const float* x, const float* dy, const uint8_t* winners) const {
    pair_rows(x);
    std::copy_n(winners, shape_.outputs, winners_.get());
    for (int64_t block = 0; block < blocks_; ++block) {
      read_gradients(dy, block);
      for (int64_t channel = 0; channel < shape_.in; ++channel) {
        add_taps<3>(block, channel, 0);
        add_taps<2>(block, channel, 3);
      }
    }
  }

  /// Adds the weights' gradient to `totals`, followed by the biases'.
  void add_to(float* totals) const {
    for (int64_t out = 0; out < shape_.out; ++out) {
      const auto sum = [&](int64_t channel, int64_t tap) {
        const float* lane = sums(out / kLanes, channel) + tap * kLanes + out % kLanes;
        return together_ == 2 ? lane[0] + lane[shape_.out] : lane[0];
      };
      for (int64_t tap = 0; tap < kTaps; ++tap) {
        for (int64_t c = 0; c < shape_.in; ++c) totals[(out * kTaps + tap) * shape_.in + c] += sum(c, tap);
      }
      totals[shape_.out * kTaps * shape_.in + out] += sum(shape_.in, 0);
    }
  }

 private:
  static constexpr int kTaps = kSize * kSize;

  /// The biases' follow the last channel's.
  float* sums(int64_t block, int64_t channel) const {
    return &sums_[(block * (shape_.in * kTaps + 1) + channel * kTaps) * kLanes];
  }

  HWY_NOINLINE void pair_rows(const float* x) const {
    const PooledShape s = shape_;
    const int64_t width = width_;
    for (int64_t c = 0; c < s.in; ++c) {
      for (int64_t y = 0; y < s.height; ++y) {
        const float* from = x + y * s.width * s.in + c;
        float* to = &planar_[(c * rows_ + y + s.padding) * width + s.padding];
        if (s.in == 1) {
          for_each_vector(s.width, [&](int64_t at, int64_t lanes)
                                       BENCH_INLINE { store(load(from + at, lanes), to + at, lanes); });
        } else {
          for (int64_t i = 0; i < s.width; ++i) to[i] = from[i * s.in];
        }
      }
    }
    HWY_ALIGN static constexpr int32_t kHalves[kLanes] = {0, 1, 8,  9,  2, 3, 10, 11,
                                                          4, 5, 12, 13, 6, 7, 14, 15};
    const auto halves = hn::Load(Integers(), kHalves);
    const float* from = planar_.get();
    float* to = pairs_.get();
    for (int64_t at = 0, end = (s.in * rows_ - 1) * width; at < end; at += kLanes) {
      const Vector upper = permuted(load(from + at), halves);
      const Vector lower = permuted(load(from + at + width), halves);
      store(hn::InterleaveLower(Tag(), upper, lower), to + 2 * at);
      store(hn::InterleaveUpper(Tag(), upper, lower), to + 2 * at + kLanes);
    }
  }

  HWY_NOINLINE void read_gradients(const float* dy, int64_t block) const {
    const PooledShape s = shape_;
    const Integers d;
    const auto second =
        hn::IfThenZeroElse(hn::FirstN(d, std::min(s.out, kLanes)), hn::Set(d, together_ == 2 ? 4 : 0));
    Vector bias = zeros();
    for (int64_t y = 0, to = 0; y < s.down; ++y) {
      for (int64_t x = 0; x < s.across; x += together_, to += kLanes) {
        const int64_t at = (y * s.across + x) * s.out + block * kLanes;
        const auto winners = hn::PromoteTo(d, hn::LoadU(hn::Rebind<uint8_t, Tag>(), &winners_[at]));
        const Vector gradient =
            through_relu(load(dy + at, std::min(together_, s.across - x) * s.out - block * kLanes), winners);
        const auto right = hn::ShiftLeft<1>(hn::And(winners, hn::Set(d, kRight)));
        const auto lower = hn::ShiftRight<1>(hn::And(winners, hn::Set(d, kLower)));
        store(gradient, &gradients_[to]);
        hn::Store(hn::Or(hn::Or(right, lower), second), d, &lanes_[to]);
        bias = hn::Add(bias, gradient);
      }
    }
    store(hn::Add(bias, load(sums(block, s.in))), sums(block, s.in));
  }

  /// Of the filters' rows from `top` on.
  template <int Rows>
  HWY_NOINLINE void add_taps(int64_t block, int64_t channel, int64_t top) const {
    const int64_t row = 2 * width_;
    const int64_t step = 4 * together_;
    Vector found[Rows * kSize];
    BENCH_UNROLL
    for (Vector& sum : found) sum = zeros();
    for (int64_t y = 0, at = 0; y < shape_.down; ++y) {
      const float* pixels = &pairs_[(channel * rows_ + 2 * y + top) * row];
      for (int64_t x = 0; x < steps_; ++x, at += kLanes, pixels += step) {
        const Vector gradient = load(&gradients_[at]);
        const auto lanes = hn::Load(Integers(), &lanes_[at]);
        BENCH_UNROLL
        for (int i = 0; i < Rows * kSize; ++i)
          found[i] = hn::MulAdd(
              gradient, permuted(load(pixels + i / kSize * row), plus(lanes, i % kSize * 2)), found[i]);
      }
    }
    float* to = sums(block, channel) + top * kSize * kLanes;
    BENCH_UNROLL
    for (int i = 0; i < Rows * kSize; ++i) store(hn::Add(found[i], load(to + i * kLanes)), to + i * kLanes);
  }

  const PooledShape& shape_;
  int64_t together_, steps_;  // windows in a vector, and vectors in a row of them
  int64_t blocks_;            // of output channels
  int64_t width_, rows_;
  Buffer<> planar_, pairs_;  // [input channel][row][width_], and the same of pairs
  Buffer<> gradients_;
  Buffer<int32_t> lanes_;  // of each winner's first pixel
  Buffer<uint8_t> winners_;
  Buffer<> sums_;
};

/// Lanes are samples. Each pixel of a window's patch gets one weight of each filter, or none, by where the
/// winner lies.
class InputGradient {
 public:
  InputGradient(const PooledShape& shape, const float* weight)
      : shape_(shape),
        words_(ceil_div(shape.outputs, 4)),
        filters_(shape.in * shape.out * kChoices, 0.0F),
        gradients_(round_up(shape.outputs, kLanes) * kLanes),
        places_(4 * words_ * kLanes),
        winners_(words_ * kLanes, 0.0F),
        turned_(round_up(words_, kLanes) * kLanes),
        dx_(shape) {
    for (int64_t out = 0; out < shape.out; ++out) {
      for (int64_t tap = 0; tap < kSize * kSize; ++tap) {
        for (int64_t c = 0; c < shape.in; ++c, ++weight) {
          float* choices =
              &filters_[(c * shape.out + out) * kChoices + 4 * (tap / kSize * kPatch + tap % kSize)];
          for (int place = 0; place < 4; ++place)
            choices[4 * (place / 2 * kPatch + place % 2) + place] = *weight;
        }
      }
    }
  }

  void compute(int64_t samples, const float* dy, const uint8_t* winners, float* dx) const {
    read(samples, dy, winners);
    dx_.clear();
    for (int64_t y = 0; y < shape_.down; ++y) {
      for (int64_t channel = 0; channel < shape_.in; ++channel) {
        add_pixels<0, 20>(y, channel);
        add_pixels<20, 16>(y, channel);
      }
    }
    dx_.write(dx, samples);
  }

 private:
  static constexpr int64_t kChoices = 4 * kPatch * kPatch;

  /// The winners are turned four at a time, as the bytes of a word.
  void read(int64_t samples, const float* dy, const uint8_t* winners) const {
    const int64_t outputs = shape_.outputs;
    for (int64_t i = 0; i < samples; ++i) std::memcpy(&winners_[i * words_], winners + i * outputs, outputs);
    float* turned = turned_.get();
    float* gradients = gradients_.get();
    int32_t* places = places_.get();
    to_lanes(winners_.get(), samples, words_, words_, [=](int64_t i) { return turned + i * kLanes; });
    to_lanes(dy, samples, outputs, outputs, [=](int64_t i) { return gradients + i * kLanes; });
    for (int64_t at = 0, end = words_ * kLanes; at < end; at += kLanes) {
      auto word = hn::BitCast(Integers(), load(turned + at));
      BENCH_UNROLL
      for (int byte = 0; byte < 4; ++byte, gradients += kLanes, places += kLanes) {
        store(through_relu(load(gradients), word), gradients);
        hn::Store(hn::And(word, hn::Set(Integers(), kRight | kLower)), Integers(), places);
        word = hn::ShiftRight<8>(word);
      }
    }
  }

  /// Those of each patch in a row of windows. A vector has the choices of four.
  template <int First, int Count>
  HWY_NOINLINE void add_pixels(int64_t y, int64_t channel) const {
    const PooledShape s = shape_;
    for (int64_t x = 0, at = y * s.across * s.out * kLanes; x < s.across; ++x) {
      Vector sums[Count];
      BENCH_UNROLL
      for (Vector& sum : sums) sum = zeros();
      const float* choices = &filters_[channel * s.out * kChoices + 4 * First];
      for (int64_t out = 0; out < s.out; ++out, at += kLanes, choices += kChoices) {
        const Vector gradient = load(&gradients_[at]);
        const auto places = hn::Load(Integers(), &places_[at]);
        BENCH_UNROLL
        for (int i = 0; i < Count; ++i)
          sums[i] = hn::MulAdd(gradient, permuted(load(choices + i / 4 * kLanes), plus(places, i % 4 * 4)),
                               sums[i]);
      }
      float* patch = dx_.row(channel, 2 * y) + 2 * x * kLanes;
      BENCH_UNROLL
      for (int i = First; i < First + Count; ++i) {
        float* to = patch + (i / kPatch * s.padded_width + i % kPatch) * kLanes;
        store(hn::Add(sums[i - First], load(to)), to);
      }
    }
  }

  const PooledShape& shape_;
  int64_t words_;
  Buffer<> filters_;    // [input channel][output channel][the patch's pixel][the winner's place]
  Buffer<> gradients_;  // [window][output channel][lane]
  Buffer<int32_t> places_;
  Buffer<> winners_, turned_;
  Planes dx_;
};

int64_t weights_by_permutes(const PooledShape& shape, const Share& share, const PooledGradients& pass,
                            float* sums) {
  const WeightGradient gradient(shape);
  for (int64_t i = share.begin; i < share.end; ++i)
    gradient.add(pass.x + i * shape.inputs, pass.dy + i * shape.outputs, pass.winners + i * shape.outputs);
  gradient.add_to(sums);
  return share.end;
}

int64_t inputs_by_permutes(const PooledShape& shape, const Share& share, const PooledGradients& pass) {
  if (!makes_a_group(share, share.begin)) return share.begin;
  const InputGradient gradient(shape, pass.weight);
  int64_t i = share.begin;
  for (; makes_a_group(share, i); i += kLanes) {
    gradient.compute(std::min(kLanes, share.end - i), pass.dy + i * shape.outputs,
                     pass.winners + i * shape.outputs, pass.dx + i * shape.inputs);
  }
  return std::min(i, share.end);
}

#else

int64_t weights_by_permutes(const PooledShape& /*shape*/, const Share& share, const PooledGradients& /*pass*/,
                            float* /*sums*/) {
  return share.begin;
}
int64_t inputs_by_permutes(const PooledShape& /*shape*/, const Share& share,
                           const PooledGradients& /*pass*/) {
  return share.begin;
}

#endif

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(weights_by_permutes);
HWY_EXPORT(inputs_by_permutes);

int64_t permuted_weight_gradient(const PooledShape& shape, const Share& share, const PooledGradients& pass,
                                 float* sums) {
  return HWY_DYNAMIC_DISPATCH(weights_by_permutes)(shape, share, pass, sums);
}

int64_t permuted_input_gradient(const PooledShape& shape, const Share& share, const PooledGradients& pass) {
  return HWY_DYNAMIC_DISPATCH(inputs_by_permutes)(shape, share, pass);
}

}  // namespace bench::kernels
#endif
