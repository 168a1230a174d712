#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>
#include <malloc.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <thread>

#include "backends/cpu/kernels/kernels.h"

namespace bench::kernels {

using Floats = std::vector<float>;
using Doubles = std::vector<double>;

/// The largest difference over the expected values' root mean square. NaN, as in an output never written,
/// wins.
inline double error_of(const Floats& actual, const Doubles& expected) {
  double squares = 0;
  double worst = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    squares += expected[i] * expected[i];
    worst = std::isnan(actual.at(i)) ? INFINITY : std::max(worst, std::abs(actual[i] - expected[i]));
  }
  return worst == 0 ? 0 : worst / std::sqrt(squares / static_cast<double>(expected.size()));
}

inline Floats unwritten(size_t count) {
  Floats values(count, NAN);
  return values;
}

/// To the nearest bf16, by arithmetic rather than by bits.
inline double rounded(double value, ProductType precision) {
  if (precision == ProductType::fp32) return value;
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(256 * fraction), exponent - 8);
}

/// Where a kernel rounds values of its own making, bf16 is held only to its own error. It must show some.
inline void expect_close(const Floats& actual, const Doubles& expected, ProductType precision,
                         double in_fp32) {
  const double error = error_of(actual, expected);
  EXPECT_LT(error, precision == ProductType::fp32 ? in_fp32 : 0.1);
  if (precision == ProductType::bf16 && expected.size() > 100) {
    EXPECT_GT(error, 1e-4);
  }
}

/// Runs on one SIMD target.
class KernelTest : public testing::TestWithParam<int64_t> {
 protected:
  KernelTest() {
    hwy::SetSupportedTargetsForTest(GetParam());
    mallopt(M_PERTURB, 1);  // fresh memory is then -1.7e38, where zeros would hide a sum that reads it
  }
  ~KernelTest() override {
    hwy::SetSupportedTargetsForTest(0);
    pretend_bf16_unit({});
  }

  int64_t pick(int64_t least, int64_t most) { return std::uniform_int_distribution(least, most)(engine_); }
  Floats normal(int64_t count, float mean = 0) {
    Floats values(count);
    std::ranges::generate(values, [&] { return std::normal_distribution(mean, 1.0F)(engine_); });
    return values;
  }

  static Pool threads(int64_t count) {
    return {count, [](int64_t parts, const std::function<void(int64_t)>& task) {
              std::vector<std::jthread> running(parts);
              for (int64_t part = 0; part < parts; ++part) running[part] = std::jthread(task, part);
            }};
  }

  /// Runs `test` for batches of 1, 7, 129 and others, each on another number of threads, up to more than it
  /// has samples.
  template <class Test>
  void for_each_batch(const Test& test) {
    for (const int64_t batch : {1, 7, 129, 1, 7, 129, 2, 3, 16, 33, 8, 31}) {
      const Pool pool = threads(batch == 8 ? 9 : batch == 31 ? 64 : pick(1, 7));
      SCOPED_TRACE(testing::Message() << "batch " << batch << " on " << pool.threads << " threads");
      test(pool, batch);
    }
  }

  /// The same in float32, in bf16 as this processor has it, and in bf16 as one without the instructions does.
  template <class Test>
  void for_each_batch_and_precision(const Test& test) {
    int turn = 0;
    for_each_batch([&](const Pool& pool, int64_t batch) {
      for (const ProductType precision : {ProductType::fp32, ProductType::bf16}) {
        SCOPED_TRACE(precision == ProductType::fp32 ? "fp32" : turn % 2 == 1 ? "emulated bf16" : "bf16");
        pretend_bf16_unit(turn % 2 == 1 ? std::optional(Bf16Unit::none) : std::nullopt);
        test(pool, batch, precision);
      }
      ++turn;
    });
  }

  /// Values that rounding to that precision leaves as they are.
  Floats normal_in(ProductType precision, int64_t count) {
    Floats values = normal(count);
    for (float& value : values) value = static_cast<float>(rounded(value, precision));
    return values;
  }

 private:
  std::mt19937_64 engine_{20240607};  // NOLINT(bugprone-random-generator-seed): the shapes must repeat
};
inline std::vector<int64_t> targets() {
  std::vector<int64_t> found = {HWY_EMU128 | HWY_SCALAR};  // whichever of the two was compiled
  for (const int64_t target : {HWY_AVX2, HWY_AVX3, HWY_NEON}) {
    if ((hwy::SupportedTargets() & target) != 0) found.push_back(target);
  }
  return found;
}

inline std::string target_name(const testing::TestParamInfo<int64_t>& test) {
  return test.index == 0 ? "Portable" : hwy::TargetName(test.param);
}

}  // namespace bench::kernels
