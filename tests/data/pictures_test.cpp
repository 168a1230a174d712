// Class folders and CIFAR's augmentation.
#include "data/augment.h"
#include "data/order.h"
#include "data/readers/picture.h"
#include "support/runs.h"

namespace bench {
namespace {

/// Noise, in two classes of twelve pictures.
void write_classes(const Scratch& folder) {
  torch::manual_seed(0);
  for (int number = 0; number < 24; ++number) {
    const torch::Tensor noise = torch::randint(256, {(30 + number) * 40 * 3}, torch::kByte);
    io::write_png(folder.write(fmt::format("{}/{:02}.png", number % 2, number), ""),
                  {30 + number, 40, {static_cast<const char*>(noise.data_ptr()), noise.nbytes()}});
  }
}

Spec folder_spec(const std::string& engine) {
  Spec spec = small_spec("vit", engine, "adamw");
  spec.data = "folder";
  spec.batch_size = 3;
  spec.accumulate = 2;
  return spec;
}

TEST(Accelerator, AFoldersPicturesAreTheSameInEveryEngineAndWithAnyWorkers) {
  const Scratch folder;
  write_classes(folder);
  Spec plain = folder_spec("eager");
  plain.num_workers = 0;
  const Result expected = run_on_cpu(plain, {.data = folder.path()});
  ASSERT_EQ(expected.step_loss.size(), 3U * 4) << notes_of(expected);
  for (const char* engine : {"eager", "tuned"}) {
    Spec spec = folder_spec(engine);
    spec.num_workers = 3;
    const Result result = run_on(*open_accelerator(), spec, {.data = folder.path()});
    EXPECT_THAT(result.step_loss, near(expected.step_loss, accelerator_is_simulated() ? 1e-5 : 1e-3))
        << engine << notes_of(result);
    EXPECT_NEAR(*result.epochs.at(2).test_loss, *expected.epochs.at(2).test_loss, 1e-3);
    EXPECT_EQ(std::ranges::count(result.optimisations, "graph-replay"), spec.tuned() ? 1 : 0);
  }
}

TEST(Folder, ADamagedPictureIsNamedAndSkipped) {
  const Scratch folder;
  write_classes(folder);
  std::filesystem::resize_file(folder.path("1/05.png"), 200);
  const Result result = run_on_cpu(folder_spec("eager"), {.data = folder.path()});
  EXPECT_EQ(result.status, Status::ok);
  EXPECT_EQ(result.summary.samples, 3 * 20);
  EXPECT_THAT(notes_of(result), AllOf(HasSubstr("left out 1 damaged picture"), HasSubstr("'1/05.png'")));
}

TEST(Folder, ADamagedTestPictureIsLeftOutAndNotScoredAsAnother) {
  const Scratch folder;
  write_classes(folder);
  folder.write("1/21.png", "damaged");
  const Data data = load_images(folder_spec("eager"), {.data = folder.path()});
  EXPECT_TRUE(first_samples(data.test, data.test.count()).targets.equal(torch::tensor({0, 0, 1})));
  for (int number = 1; number < 21; number += 2) folder.write(fmt::format("1/{:02}.png", number), "damaged");
  EXPECT_THAT(error_of([&] { load_images(folder_spec("eager"), {.data = folder.path()}); }),
              HasSubstr("the class '1' cannot be read"));
}

TEST(Folder, ALimitTakesFromEveryClass) {
  const Scratch folder;
  write_classes(folder);
  Spec spec = folder_spec("eager");
  spec.limit = 2;
  std::string sorted = "label,a,b,c,d\n";
  for (int row = 0; row < 24; ++row) sorted += fmt::format("{},1,2,3,4\n", row / 12);
  const Scratch other;
  for (const std::string& path : {folder.path(), other.write("sorted.csv", sorted)}) {
    const Data data = load_images(spec, {.data = path});
    for (const Split* split : {&data.train, &data.test})
      EXPECT_TRUE(first_samples(*split, split->count()).targets.equal(torch::tensor({0, 1}))) << path;
  }
}

TEST(Folder, AResizedCopyIsOtherData) {
  const Scratch folder;
  write_classes(folder);
  const auto digest = [&] { return load_images(folder_spec("eager"), {.data = folder.path()}).digest; };
  const auto before = digest();
  EXPECT_EQ(digest(), before);
  io::write_png(folder.path("0/00.png"), {1, 1, "abc"});
  EXPECT_NE(digest(), before);
}

TEST(Order, IsTheSeedsOwnWithNoChosenStream) {
  const Split split{torch::zeros({50}), torch::zeros({50})};
  EXPECT_EQ(Order(split, {.shuffle = true, .seed = 7}, 0).samples(0, 50), Random(7, 0).permutation(50));
}

TEST(Folder, IsCroppedAnewEachEpochForTrainingOnly) {
  const Scratch folder;
  write_classes(folder);
  const Data data = load_images(folder_spec("eager"), {.data = folder.path()});
  Device cpu;
  const auto first_picture = [&](const Split& split, int64_t epoch) {
    const std::unique_ptr<Feed> feed = make_loader_feed(split, {}, cpu);
    feed->begin(epoch);
    feed->fetch();
    return feed->take(1).inputs;
  };
  EXPECT_TRUE(first_picture(data.train, 1).equal(first_picture(data.train, 1)));
  EXPECT_FALSE(first_picture(data.train, 0).equal(first_picture(data.train, 1)));
  EXPECT_TRUE(first_picture(data.test, 0).equal(first_picture(data.test, 1)));
}

TEST(Accelerator, CifarsAugmentationGivesEveryShiftAndFlipOnce) {
  constexpr int64_t kWays = int64_t{9} * 9 * 2;
  const auto device = open_accelerator();
  const torch::Tensor picture = torch::rand({1, 3, 32, 32});
  const torch::Tensor changed =
      shift_and_flip({{0.5, 0.5, 0.5}, {0.25, 0.25, 0.25}})(
          picture.repeat({kWays, 1, 1, 1}).to(device->handle()), torch::arange(kWays).to(device->handle()))
          .cpu();
  const torch::Tensor padded = (torch::constant_pad_nd(picture, {4, 4, 4, 4}) - 0.5) / 0.25;
  for (int64_t shift = 0; shift < kWays / 2; ++shift) {
    const torch::Tensor crop = padded.narrow(2, shift / 9, 32).narrow(3, shift % 9, 32);
    for (const torch::Tensor& way : {crop, crop.flip(3)})
      ASSERT_EQ((changed - way).abs().flatten(1).amax(1).lt(1e-5).sum().item<int64_t>(), 1) << shift;
  }
}

TEST(Order, OfASetTooLargeToListStillHasEverySampleOnce) {
  const Scratch folder;
  write_classes(folder);
  Split split = load_images(folder_spec("eager"), {.data = folder.path()}).train;
  split.samples = kMostHeldSamples + 12345;
  const auto epoch = [&](int64_t number) {
    return torch::tensor(Order(split, {.shuffle = true}, number).samples(0, split.samples));
  };
  const torch::Tensor first = epoch(0);
  EXPECT_TRUE(std::get<0>(first.sort()).equal(torch::arange(split.samples)));
  EXPECT_LT(first.eq(epoch(1)).sum().item<int64_t>(), 20);
  EXPECT_NEAR(
      first.narrow(0, 0, 10000).to(torch::kDouble).mean().item<double>() / static_cast<double>(split.samples),
      0.5, 0.02);
}

}  // namespace
}  // namespace bench
