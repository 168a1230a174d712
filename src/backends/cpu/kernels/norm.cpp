// BatchNorm is bound by memory, so what counts is the number of passes: two forward and two backward, with
// the shortcut and ReLU riding along.
#include <cmath>
#include <numeric>

#include "support.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "norm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "activations-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

using ops::Rectifier;

/// Lines are summed in float32 in blocks this long, and the blocks in float64.
constexpr int64_t kBlockLines = 32;
/// In a shorter line, each sum would wait for the line before.
constexpr int64_t kLeastLine = 6 * kLanes;

/// Rows are joined into lines of whole vectors, over which each channel's values repeat.
class Lines {
 public:
  enum Value { centre, scale, bias, mean_gradient, slope, kValues };

  explicit Lines(const Norm& norm)
      : channels(norm.channels),
        width(round_up(kLeastLine, std::lcm(channels, kLanes))),
        values(norm.rows * channels),
        count(ceil_div(values, width)),
        by_channel_(kValues * width) {
    set(centre, [&](int64_t c) { return norm.mean[c]; });
    set(bias, [&](int64_t c) { return norm.bias[c]; });
    set(scale, [&](int64_t c) { return norm.weight[c] / std::sqrt(norm.variance[c] + norm.epsilon); });
  }

  template <class Function>
  void set(Value value, const Function& of_channel) const {
    float* line = &by_channel_[value * width];
    for (int64_t c = 0; c < channels; ++c) line[c] = static_cast<float>(of_channel(c));
    for (int64_t at = channels; at < width; at += channels) std::copy_n(line, channels, line + at);
  }

  /// Calls visit(index, place in the line, lanes, a function that gives a Value there) for each vector.
  template <class Visit>
  HWY_INLINE void for_each_in(int64_t begin, int64_t end, const Visit& visit) const {
    const float* table = by_channel_.get();
    const int64_t step = width;
    for (int64_t first = begin * step; first < end * step; first += step) {
      for_each_vector(std::min(step, values - first), [&](int64_t at, int64_t lanes) BENCH_INLINE {
        visit(first + at, at, lanes,
              [&](Value value) BENCH_INLINE { return load(table + value * step + at); });
      });
    }
  }

  int64_t channels, width, values, count;

 private:
  Buffer<> by_channel_;
};

HWY_INLINE void prefetch_after(int64_t index, std::initializer_list<const float*> arrays) {
  constexpr int64_t kAhead = 512;
  for (const float* values : arrays) {
    if (values != nullptr) __builtin_prefetch(values + index + kAhead, 0, 2);
  }
}

HWY_INLINE Sloped rectified(Rectifier kind, Vector x) {
  if (kind == Rectifier::relu) return {relu(x), through_relu(all(1), x)};
  if (kind == Rectifier::silu) return silu(x);
  const Vector shifted = kind == Rectifier::relu6 ? x : hn::Add(x, all(3));
  const auto is_high = hn::Ge(shifted, all(6));
  const Vector bounded = hn::IfThenElse(is_high, all(6), relu(shifted));
  if (kind == Rectifier::relu6) return {bounded, hn::IfThenZeroElse(is_high, through_relu(all(1), x))};
  const Vector between = through_relu(hn::MulAdd(x, all(1.0F / 3), all(0.5F)), shifted);
  return {hn::Mul(hn::Mul(x, bounded), all(1.0F / 6)), hn::IfThenElse(is_high, all(1), between)};
}

void normalise(const Pool& pool, const Norm& norm, const float* x, const float* shortcut, float* y) {
  const Lines lines(norm);
  share_out(pool, lines.count, [=, &lines](const Share& share) HWY_ATTR {
    const auto visit = [=](int64_t index, int64_t /*at*/, int64_t lanes, const auto& own) BENCH_INLINE {
      const Vector deviation = hn::Sub(load(x + index, lanes), own(Lines::centre));
      Vector value = hn::MulAdd(deviation, own(Lines::scale), own(Lines::bias));
      if (shortcut != nullptr) value = hn::Add(value, load(shortcut + index, lanes));
      store(norm.relu ? rectified(norm.rectifier, value).value : value, y + index, lanes);
    };
    lines.for_each_in(share.begin, share.end, visit);
  });
}

/// dy before the ReLU. Without a shortcut, computing its input again is cheaper than reading y.
template <class Own>
HWY_INLINE Vector passed(const Norm& norm, Vector dy, Vector deviation, const Own& own) {
  if (!norm.relu) return dy;
  const Vector input = hn::MulAdd(deviation, own(Lines::scale), own(Lines::bias));
  return norm.rectifier == Rectifier::relu ? through_relu(dy, input)
                                           : hn::Mul(dy, rectified(norm.rectifier, input).slope);
}

/// Adds to `totals` each channel's sum of the passed dy, and then of that times the centred x.
void sum_lines(const Norm norm, const Lines& lines, const Share& share, const float* x, const float* y,
               const float* dy, float* dshortcut, double* totals) {
  const Buffer sums(2 * lines.width);
  float* plain = sums.get();
  float* weighted = plain + lines.width;
  const auto visit = [&](int64_t index, int64_t at, int64_t lanes, const auto& own) BENCH_INLINE {
    prefetch_after(index, {x, y, dy, dshortcut});
    const Vector deviation = hn::Sub(load(x + index, lanes), own(Lines::centre));
    Vector value = load(dy + index, lanes);
    value = y != nullptr ? through_relu(value, load(y + index, lanes)) : passed(norm, value, deviation, own);
    if (y != nullptr) store(value, dshortcut + index, lanes);
    store(hn::Add(value, load(plain + at)), plain + at);
    store(hn::MulAdd(value, deviation, load(weighted + at)), weighted + at);
  };
  for (int64_t block = share.begin; block < share.end; block += kBlockLines) {
    std::fill_n(plain, 2 * lines.width, 0.0F);
    lines.for_each_in(block, std::min(block + kBlockLines, share.end), visit);
    for (int64_t i = 0; i < 2 * lines.width; ++i) totals[i] += plain[i];
  }
}

/// From the end, which the first pass has left in the cache.
void differentiate_lines(const Norm norm, const Lines& lines, const Share& share, const float* x,
                         const float* dy, float* dx) {
  const auto visit = [&](int64_t index, int64_t /*at*/, int64_t lanes, const auto& own) BENCH_INLINE {
    prefetch_after(index, {x, dy, dx});
    const Vector deviation = hn::Sub(load(x + index, lanes), own(Lines::centre));
    const Vector gradient =
        hn::Sub(passed(norm, load(dy + index, lanes), deviation, own), own(Lines::mean_gradient));
    store(hn::Mul(hn::NegMulAdd(deviation, own(Lines::slope), gradient), own(Lines::scale)), dx + index,
          lanes);
  };
  const int64_t block = ceil_div(65'536, lines.width);
  for (int64_t end = share.end; end > share.begin; end -= block)
    lines.for_each_in(std::max(share.begin, end - block), end, visit);
}

void differentiate(const Pool& pool, Norm norm, const float* x, const float* y, const float* dy, float* dx,
                   float* dshortcut, float* dweight, float* dbias) {
  const Lines lines(norm);
  const PartialSums<double> sums(pool.threads, 2 * lines.width);
  share_out(pool, lines.count, [&](const Share& share) {
    sum_lines(norm, lines, share, x, y, dy, dshortcut, sums.of(share.part));
  });
  double* totals = sums.total();
  double* weighted = totals + lines.width;
  for (int64_t at = norm.channels; at < lines.width; at += norm.channels) {
    for (int64_t c = 0; c < norm.channels; ++c) totals[c] += totals[at + c], weighted[c] += weighted[at + c];
  }
  for (int64_t c = 0; c < norm.channels; ++c) {
    dbias[c] = static_cast<float>(totals[c]);
    dweight[c] = static_cast<float>(weighted[c] / std::sqrt(norm.variance[c] + norm.epsilon));
  }
  const double each = 1 / static_cast<double>(norm.rows);
  lines.set(Lines::mean_gradient, [&](int64_t c) { return totals[c] * each; });
  lines.set(Lines::slope, [&](int64_t c) { return weighted[c] * each / (norm.variance[c] + norm.epsilon); });
  norm.relu = norm.relu && y == nullptr;  // dshortcut already is dy before it, so y need not be read again
  share_out(pool, lines.count, [&](const Share& share) {
    differentiate_lines(norm, lines, share, x, y != nullptr ? dshortcut : dy, dx);
  });
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(normalise);
HWY_EXPORT(differentiate);

void norm_forward(const Pool& pool, const Norm& norm, const float* x, const float* shortcut, float* y) {
  HWY_DYNAMIC_DISPATCH(normalise)(pool, norm, x, shortcut, y);
}

void norm_backward(const Pool& pool, const Norm& norm, const float* x, const float* y, const float* dy,
                   float* dx, float* dshortcut, float* dweight, float* dbias) {
  HWY_DYNAMIC_DISPATCH(differentiate)(pool, norm, x, y, dy, dx, dshortcut, dweight, dbias);
}

}  // namespace bench::kernels
#endif
