#include "backends/cpu/kernels/arena.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>

namespace bench::kernels {
namespace {

/// In a process of its own, since an open arena would hide the other tests' overruns from the sanitizers.
void expect_apart(void (*test)()) {
  EXPECT_EXIT((test(), _exit(testing::Test::HasFailure() ? 1 : 0)), testing::ExitedWithCode(0), "");
}

/// Takes and gives back arrays as a step would, and lists their places. No two may overlap.
std::vector<char*> step(size_t least = 40'000, size_t spread = 100'000) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): every step is the same
  std::vector<char*> places;
  std::map<char*, size_t> held;
  for (int turn = 0; turn < 2000 || !held.empty(); ++turn) {
    if (turn >= 2000 || (!held.empty() && random() % 5 < 2)) {
      const auto chosen = std::next(held.begin(), static_cast<int64_t>(random() % held.size()));
      EXPECT_TRUE(arena::give_back(chosen->first));
      held.erase(chosen);
      continue;
    }
    const size_t bytes = least + random() % spread;
    char* place = places.emplace_back(static_cast<char*>(arena::take(bytes)));
    place[0] = place[bytes - 1] = 1;
    EXPECT_EQ(reinterpret_cast<uintptr_t>(place) % 64, 0U);
    const auto next = held.lower_bound(place);
    EXPECT_TRUE(next == held.end() || place + bytes <= next->first);
    EXPECT_TRUE(next == held.begin() || std::prev(next)->first + std::prev(next)->second <= place);
    held[place] = bytes;
  }
  return places;
}

TEST(Arena, GivesEachStepTheMemoryOfTheOneBefore) {
  expect_apart([] {
    ASSERT_TRUE(arena::open());
    const std::vector<char*> first = step();
    EXPECT_EQ(step(), first);
    EXPECT_LT(*std::ranges::max_element(first) - first[0], 60'000'000);  // of 108 MB taken, about 36 at once
  });
}

TEST(Arena, ReusesSmallArraysUntilTheirSlabsAreFull) {
  expect_apart([] {
    ASSERT_TRUE(arena::open());
    for (int turn = 0; turn < 20; ++turn)
      step(1, turn % 2 == 0 ? 300 : 33'000);  // far more than the slabs hold
    int taken = 0;
    while (taken < 10'000 && arena::take(20'000) != nullptr) ++taken;
    EXPECT_GT(taken, 0);
    EXPECT_LT(taken, 10'000);
    EXPECT_NE(arena::take(40'000), nullptr);
  });
}

TEST(Arena, LeavesTheRestToMalloc) {
  expect_apart([] {
    EXPECT_EQ(arena::take(1 << 20), nullptr);
    ASSERT_TRUE(arena::open());
    for (const size_t bytes : {size_t{0}, size_t{1} << 50U, SIZE_MAX}) EXPECT_EQ(arena::take(bytes), nullptr);
    int elsewhere = 0;
    EXPECT_FALSE(arena::give_back(&elsewhere));
    EXPECT_FALSE(arena::give_back(nullptr));
  });
}

}  // namespace
}  // namespace bench::kernels
