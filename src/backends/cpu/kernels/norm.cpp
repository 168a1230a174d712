// BatchNorm is bound by memory, so what counts is the number of passes: two forward and two backward, with
// the shortcut and ReLU riding along.
#include <algorithm>
#include <cmath>
#include <vector>

#include "support.h"

#ifndef BENCH_KERNELS_NORM_TYPES
#define BENCH_KERNELS_NORM_TYPES
namespace bench::kernels {

/// The arrays of a pass. Those that are null take no part.
struct NormPass {
  int64_t channels = 0;
  bool relu = false;
  const float* x = nullptr;
  const float* shortcut = nullptr;
  const float* y = nullptr;
  const float* dy = nullptr;
  float* out = nullptr;  // y or dx
  float* dshortcut = nullptr;
  // One value a channel.
  const float* centre = nullptr;
  const float* scale = nullptr;
  const float* bias = nullptr;
  const float* mean_gradient = nullptr;
  const float* slope = nullptr;
};

}  // namespace bench::kernels
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "norm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "activations-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

/// Rows are summed in float32 in blocks this long, and the blocks in float64.
constexpr int64_t kBlockRows = 32;

HWY_INLINE Vector at(const float* values, int64_t index) { return hn::LoadU(Tag(), values + index); }

HWY_INLINE void prefetch_after(int64_t index, std::initializer_list<const float*> arrays) {
  constexpr int64_t kAhead = 512;
  for (const float* values : arrays) {
    if (values != nullptr) __builtin_prefetch(values + index + kAhead, 0, 2);
  }
}

HWY_INLINE Vector centred(const NormPass& p, int64_t index, int64_t channel) {
  return hn::Sub(at(p.x, index), at(p.centre, channel));
}

HWY_INLINE Vector normalised(const NormPass& p, Vector deviation, int64_t channel) {
  return hn::MulAdd(deviation, at(p.scale, channel), at(p.bias, channel));
}

/// dy where ReLU passed its input. Without a shortcut, computing that input again is cheaper than reading y.
HWY_INLINE Vector passed(const NormPass& p, Vector deviation, int64_t index, int64_t channel) {
  if (!p.relu) return at(p.dy, index);
  const Vector y = p.y != nullptr ? at(p.y, index) : normalised(p, deviation, channel);
  return hn::IfThenZeroElse(hn::Le(y, hn::Zero(Tag())), at(p.dy, index));
}

/// Adds to `totals` each channel's sum of the passed dy, and then of that times the centred x.
void sum_rows(const NormPass& pass, const Share& rows, double* totals) {
  const NormPass p = pass;  // a copy, which stores cannot alias
  const Buffer sums(2 * p.channels);
  for (int64_t block = rows.begin; block < rows.end; block += kBlockRows) {
    std::fill_n(sums.get(), 2 * p.channels, 0.0F);
    float* HWY_RESTRICT plain = sums.get();
    float* HWY_RESTRICT weighted = plain + p.channels;
    for (int64_t row = block; row < std::min(block + kBlockRows, rows.end); ++row) {
      for (int64_t channel = 0, index = row * p.channels; channel < p.channels;
           channel += kLanes, index += kLanes) {
        prefetch_after(index, {p.x, p.y, p.dy, p.dshortcut});
        const Vector deviation = centred(p, index, channel);
        const Vector value = passed(p, deviation, index, channel);
        if (p.dshortcut != nullptr) hn::StoreU(value, Tag(), p.dshortcut + index);
        hn::Store(hn::Add(value, at(plain, channel)), Tag(), plain + channel);
        hn::Store(hn::MulAdd(value, deviation, at(weighted, channel)), Tag(), weighted + channel);
      }
    }
    for (int64_t i = 0; i < 2 * p.channels; ++i) totals[i] += plain[i];
  }
}

void normalise_rows(const NormPass& pass, const Share& rows) {
  const NormPass p = pass;
  for (int64_t index = rows.begin * p.channels; index < rows.end * p.channels;) {
    for (int64_t channel = 0; channel < p.channels; channel += kLanes, index += kLanes) {
      Vector y = normalised(p, centred(p, index, channel), channel);
      if (p.shortcut != nullptr) y = hn::Add(y, at(p.shortcut, index));
      if (p.relu) y = hn::IfThenZeroElse(hn::Lt(y, hn::Zero(Tag())), y);  // unlike Max, this keeps NaN
      hn::StoreU(y, Tag(), p.out + index);
    }
  }
}

void differentiate_rows(const NormPass& pass, const Share& rows) {
  const NormPass p = pass;
  for (int64_t index = rows.begin * p.channels; index < rows.end * p.channels;) {
    for (int64_t channel = 0; channel < p.channels; channel += kLanes, index += kLanes) {
      prefetch_after(index, {p.x, p.dy, p.out});
      const Vector deviation = centred(p, index, channel);
      const Vector gradient = hn::Sub(passed(p, deviation, index, channel), at(p.mean_gradient, channel));
      hn::StoreU(hn::Mul(hn::NegMulAdd(deviation, at(p.slope, channel), gradient), at(p.scale, channel)),
                 Tag(), p.out + index);
    }
  }
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(sum_rows);
HWY_EXPORT(normalise_rows);
HWY_EXPORT(differentiate_rows);

namespace {

std::vector<double> sum_all_rows(const Pool& pool, const NormPass& pass, int64_t rows) {
  const int64_t width = 2 * pass.channels;
  const Buffer parts(parts_for(pool, rows) * width, 0.0);
  share_out(pool, rows, [&](const Share& share) {
    HWY_DYNAMIC_DISPATCH(sum_rows)(pass, share, &parts[share.part * width]);
  });
  std::vector<double> totals(width);
  for (int64_t i = 0; i < parts_for(pool, rows) * width; ++i) totals[i % width] += parts[i];
  return totals;
}

double inverse_deviation(const Norm& norm, int64_t channel) {
  return 1 / std::sqrt(norm.variance[channel] + norm.epsilon);
}

std::vector<float> scales_of(const Norm& norm) {
  std::vector<float> scales(norm.channels);
  for (int64_t c = 0; c < norm.channels; ++c)
    scales[c] = static_cast<float>(norm.weight[c] * inverse_deviation(norm, c));
  return scales;
}

}  // namespace

void norm_forward(const Pool& pool, const Norm& norm, const float* x, const float* shortcut, float* y) {
  const std::vector<float> scales = scales_of(norm);
  const NormPass pass{.channels = norm.channels,
                      .relu = norm.relu,
                      .x = x,
                      .shortcut = shortcut,
                      .out = y,
                      .centre = norm.mean,
                      .scale = scales.data(),
                      .bias = norm.bias};
  share_out(pool, norm.rows, [&](const Share& share) { HWY_DYNAMIC_DISPATCH(normalise_rows)(pass, share); });
}

void norm_backward(const Pool& pool, const Norm& norm, const float* x, const float* y, const float* dy,
                   float* dx, float* dshortcut, float* dweight, float* dbias) {
  const std::vector<float> scales = scales_of(norm);
  std::vector<float> mean_gradient(norm.channels);
  std::vector<float> slope(norm.channels);
  NormPass pass{.channels = norm.channels,
                .relu = norm.relu,
                .x = x,
                .y = y,
                .dy = dy,
                .out = dx,
                .dshortcut = dshortcut,
                .centre = norm.mean,
                .scale = scales.data(),
                .bias = norm.bias,
                .mean_gradient = mean_gradient.data(),
                .slope = slope.data()};
  const std::vector<double> totals = sum_all_rows(pool, pass, norm.rows);
  for (int64_t c = 0; c < norm.channels; ++c) {
    const double inverse = inverse_deviation(norm, c);
    dbias[c] = static_cast<float>(totals[c]);
    dweight[c] = static_cast<float>(totals[norm.channels + c] * inverse);
    mean_gradient[c] = static_cast<float>(totals[c] / static_cast<double>(norm.rows));
    slope[c] =
        static_cast<float>(totals[norm.channels + c] * inverse * inverse / static_cast<double>(norm.rows));
  }
  if (dshortcut != nullptr) {  // it already is dy after ReLU, so y need not be read again
    pass.dy = dshortcut;
    pass.relu = false;
  }
  // From the end, which the first pass has left in the cache.
  const int64_t block = ceil_div(65'536, norm.channels);
  share_out(pool, norm.rows, [&](const Share& share) {
    for (int64_t end = share.end; end > share.begin; end -= block)
      HWY_DYNAMIC_DISPATCH(differentiate_rows)(pass, {share.part, std::max(share.begin, end - block), end});
  });
}

}  // namespace bench::kernels
#endif
