#include "data/feed.h"

#include "support/runs.h"

namespace bench {
namespace {

/// Sample i has label i, and pixel value i everywhere.
Split numbered_images(int count) {
  const torch::Tensor labels = torch::arange(count);
  return {labels.to(torch::kByte).view({count, 1, 1, 1}).repeat({1, 1, 28, 28}), labels};
}

std::vector<int64_t> labels_of_epoch(Feed& feed, int64_t epoch, const std::vector<int64_t>& sizes) {
  std::vector<int64_t> labels;
  feed.begin(epoch);
  for (const int64_t whole : sizes) {
    feed.fetch();
    feed.transfer();
    const Batch batch = feed.take(whole);
    const int64_t size = batch.targets.size(0);
    EXPECT_TRUE(batch.inputs.equal((batch.targets / 255.0).view({size, 1, 1, 1}).expand({size, 1, 28, 28})));
    for (int64_t i = 0; i < size; ++i) labels.push_back(batch.targets[i].item<int64_t>());
  }
  feed.end();
  return labels;
}

TEST(Feed, AResidentOneShufflesBeforeTheClockStarts) {
  SimulatedDevice device;
  const Result result = run_on(device, small_spec("lenet", "tuned"));
  ASSERT_EQ(result.epochs.size(), 3U);
  EXPECT_EQ(device.timed_uploads(), 0);
  for (const Epoch& epoch : result.epochs) EXPECT_GT(epoch.shuffle_s, 0);
  EXPECT_FALSE(run_on_cpu(small_spec("lenet", "eager")).epochs.at(0).shuffle_s);
}

TEST(Feed, GivesEverySampleOnceInAnOrderThatOnlySeedAndEpochDecide) {
  const Split images = numbered_images(250);
  Device cpu;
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

TEST(Feed, RanksShareOutEverySampleOnceEvenWhenSomeGetNone) {
  const Split images = numbered_images(201);
  Device cpu;
  for (const auto make : {make_loader_feed, make_resident_feed}) {
    for (const bool shuffle : {false, true}) {
      std::vector<int64_t> all;
      for (const int64_t rank : {0, 1, 2}) {
        const auto own =
            labels_of_epoch(*make(images, {100, 1, shuffle, 0, {rank, 3}}, cpu), 0, {100, 100, 1});
        EXPECT_EQ(own.size(), rank == 0 ? 69U : 66U);
        all.insert(all.end(), own.begin(), own.end());
      }
      EXPECT_THAT(all,
                  testing::UnorderedElementsAreArray(labels_of_epoch(*make(images, {201}, cpu), 0, {201})));
    }
  }
}

TEST(Feed, StartsAfreshAfterBeingLeftEarly) {
  const Split images = numbered_images(250);
  Device cpu;
  for (const auto make : {make_loader_feed, make_resident_feed}) {
    const auto feed = make(images, {10, 2, true, 0}, cpu);
    const auto first = labels_of_epoch(*feed, 0, {10, 10});
    EXPECT_EQ(labels_of_epoch(*feed, 0, {10, 10}), first);
  }
}

TEST(AcceleratorFeed, ATransformDrawsByTheSeedEpochAndSampleAlone) {
  Split split{torch::zeros({10, 1}), torch::arange(10)};
  split.transform = [](const torch::Tensor& inputs, const torch::Tensor& draws) {
    return inputs + (draws % 100000).unsqueeze(1);
  };
  const auto drawn = [&](auto make, const FeedOptions& options, int64_t epoch, Device& device) {
    const std::unique_ptr<Feed> feed = make(split, options, device);
    std::map<int64_t, float> by_sample;
    feed->begin(epoch);
    for (int64_t left = 10; left > 0; left -= options.batch_size) {
      feed->fetch();
      feed->transfer();
      const Batch batch = feed->take(std::min(left, options.batch_size));
      for (int64_t i = 0; i < batch.targets.size(0); ++i)
        by_sample[batch.targets[i].item<int64_t>()] = batch.inputs[i].item<float>();
    }
    feed->end();
    return by_sample;
  };
  Device cpu;
  const auto plain = drawn(make_loader_feed, {10}, 1, cpu);
  EXPECT_NE(plain.at(0), plain.at(1));
  EXPECT_EQ(drawn(make_loader_feed, {4, 2, true}, 1, cpu), plain);
  EXPECT_EQ(drawn(make_resident_feed, {3}, 1, cpu), plain);
  EXPECT_EQ(drawn(make_resident_feed, {4, 0, true}, 1, *open_accelerator()), plain);
  const auto of_a_rank = drawn(make_resident_feed, {4, 0, true, 0, {1, 2}}, 1, cpu);
  EXPECT_EQ(of_a_rank.size(), 5U);
  EXPECT_THAT(of_a_rank, testing::IsSubsetOf(plain));
  EXPECT_NE(drawn(make_loader_feed, {10}, 2, cpu), plain);
  EXPECT_NE(drawn(make_loader_feed, {10, 0, false, 1}, 1, cpu), plain);
}

}  // namespace
}  // namespace bench
