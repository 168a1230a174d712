// Visits only the winner of each 2x2 window: a quarter of the work. It does not skip the zeros that ReLU
// makes, since speed would then depend on the data and on how far training has come.
#include <array>

#include "conv_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "conv_pool_backward.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "conv_pool-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

/// Adds each winner's patch, times its gradient, to `dfilters`: [out][filter row][stride]. Vectors run along
/// a row of the patch, and the lanes beyond its end are never used.
template <class D, int Vectors>
HWY_NOINLINE void add_weight_gradient(const Sample& sample, const float* gradients, const int32_t* pixels,
                                      float* dfilters, int64_t stride) {
  using V = hn::Vec<D>;
  constexpr int64_t kWidth = hn::MaxLanes(D());
  const int64_t in = sample.shape.in;
  const int64_t out = sample.shape.out;
  const int64_t row = sample.row;
  const int64_t outputs = sample.shape.outputs;
  const float* padded = sample.padded.get();
  for (int64_t channel = 0; channel < out; ++channel) {
    for (int64_t start = 0; start < sample.run; start += Vectors * kWidth) {
      constexpr int kSets = 2 / Vectors;  // ten sums hide the latency of multiply-adds
      V sums[kSets][kSize * Vectors];
      BENCH_UNROLL
      for (int i = 0; i < 2 * kSize; ++i) sums[i % kSets][i / kSets] = hn::Zero(D());
      const auto add = [&](int set, int64_t at) BENCH_INLINE {
        const V gradient = hn::Set(D(), gradients[at]);
        const float* patch = padded + pixels[at] * in + start;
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
        padded_(sample.shape.pixels * sample.shape.in + stride_) {
    for (int64_t copy = 0; copy < 2 * sample.shape.out; ++copy) {
      for (int64_t y = 0; y < kSize; ++y) {
        std::copy_n(weight + (copy / 2 * kSize + y) * sample.run, sample.run,
                    &filters_[(copy * kTableRows + y + 1) * stride_ + copy % 2 * sample.shape.in]);
      }
    }
    for (int64_t i = 0; i < 4; ++i) shifts_[i] = (i % 2 * kTableRows + 1 - i / 2) * stride_;
  }

  void compute(const float* gradients, const uint8_t* winners, float* dx) const {
    const PooledShape& shape = sample_.shape;
    std::fill_n(padded_.get(), shape.pixels * shape.in + stride_, 0.0F);
    for (int64_t y = 0; y < kSize + 1; y += kRows) {
      for (int64_t start = 0; start < stride_; start += kVectors * kLanes)
        add_rows(gradients, winners, y, start);
    }
    const int64_t line = shape.width * shape.in;
    for (int64_t y = 0; y < shape.height; ++y)
      std::copy_n(&padded_[shape.first_pixel(y) * shape.in], line, dx + y * line);
  }

 private:
  static constexpr int kRows = kLanes == 16 ? 6 : 2;  // of a window's six, at a time
  static constexpr int kVectors = kLanes == 16 ? 3 : 5;
  static constexpr int64_t kTableRows = kSize + 2;

  HWY_NOINLINE void add_rows(const float* gradients, const uint8_t* winners, int64_t y, int64_t start) const {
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
            &filters_[(2 * kTableRows * channel + y) * stride + start + shifts_[winners[channel] % kStopped]];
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
  Buffer<> filters_;                 // [channel][shifted right or not][row][stride_]
  std::array<int64_t, 4> shifts_{};  // into filters_, for each winner
  Buffer<> padded_;
};

void pass_relu(int64_t count, const float* HWY_RESTRICT dy, const uint8_t* HWY_RESTRICT winners,
               float* HWY_RESTRICT gradients) {
  for (int64_t i = 0; i < count; ++i) {
    const float arriving = dy[i];
    gradients[i] = (winners[i] & kStopped) != 0 ? 0 : arriving;
  }
}

void input_gradient(const PooledShape& shape, const Share& share, const PooledGradients& pass) {
  const int64_t first = permuted_input_gradient(shape, share, pass);
  if (first == share.end) return;
  const Sample sample(shape);
  const Buffer gradients(shape.outputs);
  const InputGradient gradient(sample, pass.weight);
  for (int64_t index = first; index < share.end; ++index) {
    const uint8_t* winners = pass.winners + index * shape.outputs;
    pass_relu(shape.outputs, pass.dy + index * shape.outputs, winners, gradients.get());
    gradient.compute(gradients.get(), winners, pass.dx + index * shape.inputs);
  }
}

/// Adds it to `sums`, followed by the biases'.
void weight_gradient(const PooledShape& shape, const Share& share, const PooledGradients& pass, float* sums) {
  const int64_t first = permuted_weight_gradient(shape, share, pass, sums);
  if (first == share.end) return;
  const Sample sample(shape);
  const int64_t stride = round_up(sample.run, 2 * kLanes);
  const Buffer dfilters(shape.out * kSize * stride, 0.0F);
  const Buffer dbiases(shape.outputs, 0.0F);
  const Buffer gradients(shape.outputs);
  const Buffer<int32_t> corners(shape.outputs);
  const Buffer<int32_t> pixels(shape.outputs);
  for (int64_t window = 0; window < sample.windows; ++window)
    std::fill_n(&corners[window * shape.out], shape.out, sample.corners[window]);

  const auto add_gradient =
      sample.run <= kNarrowLanes ? add_weight_gradient<Narrow, 1> : add_weight_gradient<Tag, 2>;
  const auto lower = static_cast<int32_t>(shape.padded_width);
  const int64_t outputs = shape.outputs;
  for (int64_t index = first; index < share.end; ++index) {
    const uint8_t* HWY_RESTRICT own = pass.winners + index * outputs;
    pass_relu(outputs, pass.dy + index * outputs, own, gradients.get());
    for (int64_t i = 0; i < outputs; ++i) {
      dbiases[i] += gradients[i];
      pixels[i] = corners[i] + (own[i] & kRight) + ((own[i] & kLower) != 0 ? lower : 0);
    }
    shape.pad(pass.x + index * shape.inputs, sample.padded.get());
    add_gradient(sample, gradients.get(), pixels.get(), dfilters.get(), stride);
  }

  for (int64_t i = 0; i < shape.out * kSize; ++i)
    sums = std::transform(sums, sums + sample.run, &dfilters[i * stride], sums, std::plus<>());
  for (int64_t at = 0; at < outputs; at += shape.out) {
    for (int64_t out = 0; out < shape.out; ++out) sums[out] += dbiases[at + out];
  }
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(weight_gradient);
HWY_EXPORT(input_gradient);

void conv_pool_backward(const Pool& pool, const ConvShape& shape, const float* x, const float* weight,
                        const uint8_t* winners, const float* dy, float* dx, float* dweight, float* dbias) {
  const int64_t weights = shape.out * shape.size * shape.size * shape.in;
  const PartialSums sums(parts_for(pool, shape.batch), weights + shape.out);
  const PooledShape sizes(shape);
  const PooledGradients pass{x, weight, winners, dy, dx};
  share_out(pool, shape.batch, [&](const Share& share) {
    HWY_DYNAMIC_DISPATCH(weight_gradient)(sizes, share, pass, sums.of(share.part));
    if (dx != nullptr) HWY_DYNAMIC_DISPATCH(input_gradient)(sizes, share, pass);
  });
  const float* total = sums.total();
  std::copy_n(total, weights, dweight);
  std::copy_n(total + weights, shape.out, dbias);
}

}  // namespace bench::kernels
#endif
