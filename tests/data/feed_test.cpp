#include "bench/data/feed.h"

#include "support/runs.h"

namespace bench {
namespace {

/// Sample i has label i, and pixel value i everywhere.
io::Images numbered_images(int count) {
  io::Images images;
  for (int i = 0; i < count; ++i) {
    images.labels += static_cast<char>(i);
    images.pixels.append(28 * 28, static_cast<char>(i));
  }
  return images;
}

std::vector<int64_t> labels_of_epoch(Feed& feed, int64_t epoch, const std::vector<int64_t>& sizes) {
  std::vector<int64_t> labels;
  feed.begin(epoch);
  for (const int64_t size : sizes) {
    feed.fetch();
    feed.transfer();
    const Batch batch = feed.take(size);
    EXPECT_TRUE(batch.inputs.equal((batch.targets / 255.0).view({size, 1, 1, 1}).expand({size, 1, 28, 28})));
    for (int64_t i = 0; i < size; ++i) labels.push_back(batch.targets[i].item<int64_t>());
  }
  feed.end();
  return labels;
}

TEST(Feed, GivesEverySampleOnceInAnOrderThatOnlySeedAndEpochDecide) {
  const io::Images images = numbered_images(250);
  const Device cpu;
  const auto order = [&](auto make, int64_t workers, int64_t seed, int64_t epoch, bool shuffle = true) {
    return labels_of_epoch(*make(images, {100, workers, shuffle, seed}, cpu), epoch, {100, 100, 50});
  };
  const auto first = order(make_loader_feed, 0, 7, 0);
  const auto plain = order(make_loader_feed, 2, 7, 0, false);
  EXPECT_TRUE(std::ranges::is_sorted(plain));
  EXPECT_EQ(plain.back(), 249);
  EXPECT_THAT(first, testing::UnorderedElementsAreArray(plain));
  EXPECT_NE(first, plain);
  EXPECT_EQ(order(make_loader_feed, 3, 7, 0), first);
  EXPECT_EQ(order(make_resident_feed, 0, 7, 0), first);
  EXPECT_NE(order(make_loader_feed, 0, 7, 1), first);
  EXPECT_NE(order(make_loader_feed, 0, 8, 0), first);
}

TEST(Feed, StartsAfreshAfterBeingLeftEarly) {
  const io::Images images = numbered_images(250);
  const Device cpu;
  for (const auto make : {make_loader_feed, make_resident_feed}) {
    const auto feed = make(images, {10, 2, true, 0}, cpu);
    const auto first = labels_of_epoch(*feed, 0, {10, 10});
    EXPECT_EQ(labels_of_epoch(*feed, 0, {10, 10}), first);
  }
}

}  // namespace
}  // namespace bench
