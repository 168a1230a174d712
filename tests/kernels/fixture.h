#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <thread>

#include "bench/kernels/kernels.h"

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

/// Runs on one SIMD target.
class KernelTest : public testing::TestWithParam<int64_t> {
 protected:
  KernelTest() { hwy::SetSupportedTargetsForTest(GetParam()); }
  ~KernelTest() override { hwy::SetSupportedTargetsForTest(0); }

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

  /// Runs `test` for batches of 1, 7, 129 and others, each on another number of threads.
  template <class Test>
  void for_each_batch(const Test& test) {
    for (const int64_t batch : {1, 7, 129, 1, 7, 129, 2, 3, 16, 33}) {
      const Pool pool = threads(pick(1, 7));
      SCOPED_TRACE(testing::Message() << "batch " << batch << " on " << pool.threads << " threads");
      test(pool, batch);
    }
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
