// A row is read from memory once, and its other passes find it in the L1 cache.
#include <cmath>

#include "support.h"
#include "transformer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "row_norm.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace bench::kernels::HWY_NAMESPACE {
namespace {

/// A row's moments are its mean, or 0 for RMSNorm, and the inverse of its deviation from that.
void normalise_each(const RowNorm& given, const Share& share, const float* x, const float* branch, float* sum,
                    float* y, float* moments) {
  const RowNorm norm = given;  // a copy, which stores cannot alias
  const float each = 1 / static_cast<float>(norm.width);
  for (int64_t row = share.begin; row < share.end; ++row) {
    const int64_t first = row * norm.width;
    Vector total = zeros();
    for_each_vector(norm.width, [&](int64_t at, int64_t lanes) BENCH_INLINE {
      Vector value = load(x + first + at, lanes);
      if (branch != nullptr) {
        value = hn::Add(value, load(branch + first + at, lanes));
        store(value, sum + first + at, lanes);
      }
      total = hn::Add(total, value);
    });
    const float* line = (branch != nullptr ? sum : x) + first;
    const float mean = norm.bias != nullptr ? sum_of(total) * each : 0;
    Vector squares = zeros();
    for_each_vector(norm.width, [&](int64_t at, int64_t lanes) BENCH_INLINE {
      const Vector deviation = first_of(hn::Sub(load(line + at, lanes), all(mean)), lanes, zeros());
      squares = hn::MulAdd(deviation, deviation, squares);
    });
    const float inverse = 1 / std::sqrt(sum_of(squares) * each + norm.epsilon);
    for_each_vector(norm.width, [&](int64_t at, int64_t lanes) BENCH_INLINE {
      const Vector standard = hn::Mul(hn::Sub(load(line + at, lanes), all(mean)), all(inverse));
      const Vector bias = norm.bias != nullptr ? load(norm.bias + at, lanes) : zeros();
      store(hn::MulAdd(standard, load(norm.weight + at, lanes), bias), y + first + at, lanes);
    });
    moments[2 * row] = mean;
    moments[2 * row + 1] = inverse;
  }
}

/// `dweight` and `dbias` are this thread's sums, in whole vectors.
void differentiate_each(const RowNorm& given, const Share& share, const float* x, const float* moments,
                        const float* dy, const float* dsum, float* dx, float* dweight, float* dbias) {
  const RowNorm norm = given;
  const float each = 1 / static_cast<float>(norm.width);
  for (int64_t row = share.begin; row < share.end; ++row) {
    const int64_t first = row * norm.width;
    const Vector mean = all(moments[2 * row]);
    const Vector inverse = all(moments[2 * row + 1]);
    const auto standard = [&](int64_t at, int64_t lanes) BENCH_INLINE {
      return hn::Mul(hn::Sub(load(x + first + at, lanes), mean), inverse);
    };
    Vector plain = zeros();
    Vector weighted = zeros();
    for_each_vector(norm.width, [&](int64_t at, int64_t lanes) BENCH_INLINE {
      const Vector arriving = load(dy + first + at, lanes);
      const Vector weight = load(norm.weight + at, lanes);
      const Vector term = hn::Mul(arriving, standard(at, lanes));
      store(hn::Add(load(dweight + at), term), dweight + at);
      store(hn::Add(load(dbias + at), arriving), dbias + at);
      plain = hn::MulAdd(arriving, weight, plain);
      weighted = hn::MulAdd(term, weight, weighted);
    });
    const Vector shift = all(norm.bias != nullptr ? sum_of(plain) * each : 0);
    const Vector slope = all(sum_of(weighted) * each);
    for_each_vector(norm.width, [&](int64_t at, int64_t lanes) BENCH_INLINE {
      const Vector centred = hn::MulSub(load(dy + first + at, lanes), load(norm.weight + at, lanes), shift);
      const Vector other = dsum != nullptr ? load(dsum + first + at, lanes) : zeros();
      store(hn::MulAdd(hn::NegMulAdd(standard(at, lanes), slope, centred), inverse, other), dx + first + at,
            lanes);
    });
  }
}

}  // namespace
}  // namespace bench::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench::kernels {

HWY_EXPORT(normalise_each);
HWY_EXPORT(differentiate_each);

void row_norm_forward(const Pool& pool, const RowNorm& norm, const float* x, const float* branch, float* sum,
                      float* y, float* moments) {
  share_out(sized_for_pass(pool, norm.rows * norm.width), norm.rows, [&](const Share& share) {
    HWY_DYNAMIC_DISPATCH(normalise_each)(norm, share, x, branch, sum, y, moments);
  });
}

void row_norm_backward(const Pool& pool, const RowNorm& norm, const float* x, const float* moments,
                       const float* dy, const float* dsum, float* dx, float* dweight, float* dbias) {
  const Pool used = sized_for_pass(pool, norm.rows * norm.width);
  const int64_t padded = round_up(norm.width, kLineFloats);
  const PartialSums sums(used.threads, 2 * padded);
  share_out(used, norm.rows, [&](const Share& share) {
    HWY_DYNAMIC_DISPATCH(differentiate_each)(norm, share, x, moments, dy, dsum, dx, sums.of(share.part),
                                             sums.of(share.part) + padded);
  });
  const float* totals = sums.total();
  std::copy_n(totals, norm.width, dweight);
  if (dbias != nullptr) std::copy_n(totals + padded, norm.width, dbias);
}

}  // namespace bench::kernels
#endif
