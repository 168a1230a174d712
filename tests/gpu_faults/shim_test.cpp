// The faults that the shim is there to catch.
#include <gmock/gmock.h>

#include <numeric>

#include "shim/builtins.h"
#include "shim/shim.h"

/// LibTorch never frees its registries, and ASan's stand-in stacks are slow with so many fibres.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" const char* __asan_default_options() { return "detect_leaks=0:detect_stack_use_after_return=0"; }

namespace bench::shim {
namespace {

constexpr int kThreads = 96;
constexpr Grid kBlock = {{1, 1}, {kThreads, 1}, kThreads * sizeof(float)};

/// In how many of the orders each thread fails to get the number of the one `apart` after it in its ring.
int orders_that_fail(unsigned ring, unsigned apart, void (*barrier)()) {
  const auto next = [&](unsigned thread) { return thread / ring * ring + (thread + apart) % ring; };
  return static_cast<int>(
      std::ranges::count_if(std::array{Order::forwards, Order::backwards, Order::shuffled}, [&](Order order) {
        bool wrong = false;
        run(kBlock, order, [&] {
          auto* shared = reinterpret_cast<float*>(shared_memory());
          shared[threadIdx.x] = static_cast<float>(threadIdx.x);
          barrier();
          wrong = wrong || shared[next(threadIdx.x)] != static_cast<float>(next(threadIdx.x));
          barrier();
          shared[threadIdx.x] = -1;
        });
        return wrong;
      }));
}

TEST(Shim, CatchesAMissingBarrier) {
  EXPECT_EQ(orders_that_fail(kThreads, 32, __syncthreads), 0);
  EXPECT_EQ(orders_that_fail(kThreads, 32, [] {}), 3);
  EXPECT_EQ(orders_that_fail(kThreads, 32, __syncwarp), 3);  // too weak between warps
  EXPECT_EQ(orders_that_fail(32, 1, __syncwarp), 0);
  EXPECT_EQ(orders_that_fail(32, 1, [] {}), 3);
}

TEST(Shim, CatchesAShuffleThatSomeLanesMiss) {
  const auto lopsided = [] {
    if (threadIdx.x != 5) __shfl_xor_sync(~0U, 1, 1);
  };
  EXPECT_THAT([&] { run(kBlock, Order::forwards, lopsided); },
              testing::ThrowsMessage<std::logic_error>(testing::HasSubstr("for ever")));
  EXPECT_EQ(orders_that_fail(kThreads, 32, __syncthreads), 0);
}

TEST(Shim, RefusesWhatAGpuWould) {
  for (const Grid& grid : {Grid{{0, 1}, {32, 1}}, Grid{{1, 65536}, {32, 1}}, Grid{{1, 1}, {64, 17}}})
    EXPECT_THROW(run(grid, Order::forwards, [] {}), std::logic_error);
}

TEST(Shim, CatchesAMisalignedLoadOrStore) {
  alignas(16) std::array<float, 8> values{};
  const auto copy = [&](int from, int to) {
    run(kBlock, Order::forwards, [&] {
      const float4 four = *reinterpret_cast<const float4*>(&values[from]);
      *reinterpret_cast<float4*>(&values[to]) = four;
    });
  };
  EXPECT_NO_THROW(copy(0, 4));
  EXPECT_THROW(copy(2, 4), std::logic_error);
  EXPECT_THROW(copy(0, 2), std::logic_error);
}

TEST(Shim, CatchesAnOverrun) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  std::vector<float> values(kThreads + 4);
  const auto fill = [&](unsigned beyond) {
    run(kBlock, Order::forwards, [&] { values.data()[threadIdx.x + beyond] = 1; });
  };
  fill(4);
  EXPECT_EQ(std::reduce(values.begin(), values.end()), kThreads);
  EXPECT_DEATH(fill(5), "heap-buffer-overflow");
  EXPECT_DEATH(
      run(kBlock, Order::forwards, [] { reinterpret_cast<float*>(shared_memory())[threadIdx.x + 1] = 0; }),
      "heap-buffer-overflow");
}

}  // namespace
}  // namespace bench::shim
