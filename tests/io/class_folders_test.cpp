#include "data/readers/class_folders.h"

#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "data/readers/class_split.h"
#include "support/scratch.h"

namespace bench::io {
namespace {

using testing::ElementsAre;

std::vector<std::string> listed(const std::vector<LabelledFile>& files) {
  return mapped(files, [](const LabelledFile& file) { return std::to_string(file.label) + " " + file.name; });
}

TEST(ClassFolders, AreListedInOrderWithoutWhatElseRealOnesHold) {
  const Scratch folder;
  for (const char* name :
       {"Train/dog/b.JPEG", "Train/dog/a.png", "Train/dog/._a.png", "Train/dog/.DS_Store", "Train/dog/x.heic",
        "Train/cat/more/c.jpg", "Train/empty/notes.txt", "Train/.ipynb_checkpoints/a.png",
        "Train/__MACOSX/a.png", "val/dog/d.jpg", "test/images/e.jpg"})
    folder.write(name, "");
  ASSERT_TRUE(has_class_folders(folder.path()));
  const ClassFolders set = list_class_folders(folder.path());
  EXPECT_THAT(set.classes, ElementsAre("cat", "dog"));
  EXPECT_THAT(listed(set.train),
              ElementsAre("0 Train/cat/more/c.jpg", "1 Train/dog/a.png", "1 Train/dog/b.JPEG"));
  EXPECT_THAT(listed(set.test), ElementsAre("1 val/dog/d.jpg"));
  EXPECT_EQ(set.notes.at(0).detail, "'cat', 'dog'");
  EXPECT_THAT(mapped(set.notes, &Note::code),
              ElementsAre("classes", "test_split", "not_classes", "other_formats"));
  folder.write("val/fox/f.jpg", "");
  EXPECT_THAT(error_of([&] { list_class_folders(folder.path()); }), HasSubstr("the training folder lacks"));
}

TEST(ClassFolders, WithoutATestFolderEachClassHoldsSomeOut) {
  const Scratch folder;
  folder.write("a/0.png", "");
  EXPECT_FALSE(has_class_folders(folder.path()));
  folder.write("b/0.png", "");
  EXPECT_THAT(error_of([&] { list_class_folders(folder.path()); }), HasSubstr("none to test on"));
  for (char name = 'a'; name < 'l'; ++name) folder.write(std::string("b/") + name + ".png", "");
  const ClassFolders set = list_class_folders(folder.path());
  EXPECT_THAT(listed(set.test), ElementsAre("1 b/j.png", "1 b/k.png"));
  EXPECT_EQ(set.train.size(), 11U);
  EXPECT_EQ(set.notes.at(1).code, "held_out");
}

void fill(const Scratch& folder, const std::vector<std::string>& places, const char* ending = "jpg") {
  for (const std::string& place : places) {
    for (const char* name : {"a", "b"}) folder.write(fmt::format("{}/{}.{}", place, name, ending), "");
  }
}

/// The classes, and how many pictures train and test.
std::string summary_of(const Scratch& folder) {
  EXPECT_TRUE(has_class_folders(folder.path()));
  const ClassFolders set = list_class_folders(folder.path());
  return fmt::format("{}: {} + {}", join(set.classes, " "), set.train.size(), set.test.size());
}

TEST(ClassFolders, SplitsAreToldFromClasses) {
  for (const auto& [places, expected] : std::vector<std::pair<std::vector<std::string>, std::string>>{
           {{"training_set/ant", "training_set/bee", "test_set/ant"}, "ant bee: 4 + 2"},
           {{"seg_train/seg_train/ant", "seg_train/seg_train/bee", "seg_test/seg_test/ant",
             "seg_test/seg_test/bee", "seg_pred/seg_pred"},
            "ant bee: 4 + 4"},
           {{"set/set/ant", "set/set/bee"}, "ant bee: 2 + 2"},
           {{"car", "plane", "train"}, "car plane train: 3 + 3"},
           {{"train/ant", "train/bee", "unlabelled"}, "ant bee: 2 + 2"},
           {{"train/ant", "train/bee", "public/ant", "public/bee", "private/ant"}, "ant bee: 2 + 2"},
           {{"ant/day", "ant/night", "bee/day", "bee/night", "cat/day"}, "ant bee cat: 7 + 3"},
           {{"car", "train"}, "car train: 2 + 2"},
           {{"car", "plane", "train/steam", "train/diesel"}, "car plane train: 5 + 3"},
           {{"train/car", "train/train", "val/train"}, "car train: 4 + 2"},
           {{"ant/1/2/3/4/5/6/7/8/9/10/11", "bee"}, "ant bee: 2 + 2"}}) {
    const Scratch folder;
    fill(folder, places);
    EXPECT_EQ(summary_of(folder), expected) << places[0];
  }
  for (const auto& [places, cause] : std::vector<std::pair<std::vector<std::string>, std::string>>{
           {{"train", "test"}, "are splits ('test', 'train'), and hold no folders of classes"},
           {{"color/ant", "color/bee", "grey/ant", "grey/bee"}, "('color', 'grey') seem to be splits"}}) {
    const Scratch folder;
    fill(folder, places);
    EXPECT_THAT(error_of([&] { summary_of(folder); }), HasSubstr(cause));
  }
}

TEST(ClassFolders, LinksAreFollowedButNotInCircles) {
  const Scratch folder;
  const Scratch elsewhere;
  fill(folder, {"ant", "bee"});
  fill(elsewhere, {"more", "cat"}, "WEBP");
  for (const auto& [link, target] : {std::pair("ant/more", elsewhere.path("more")),
                                     {"cat", elsewhere.path("cat")},
                                     {"bee/up", ".."},
                                     {"bee/self", "."}})
    std::filesystem::create_symlink(target, folder.path(link));
  EXPECT_EQ(summary_of(folder), "ant bee cat: 5 + 3");
}

TEST(ClassFolders, AClassThatCannotBeReadIsRefused) {
  for (const std::string kind : {"heic", "npy", "empty", "unmounted"}) {
    const Scratch folder;
    fill(folder, {"ant", "bee"});
    if (kind == "empty") {
      make_folders(folder.path("cat"));
    } else if (kind == "unmounted") {
      std::filesystem::create_symlink("../nowhere", folder.path("cat"));
    } else {
      fill(folder, {"cat"}, kind.c_str());
    }
    EXPECT_THAT(error_of([&] { summary_of(folder); }), HasSubstr("/cat'")) << kind;
  }
}

TEST(ClassSplit, ALimitTakesFromEveryClassByItsShare) {
  const std::vector<int64_t> sorted = {0, 0, 0, 0, 0, 0, 1, 1, 1, 2, 2, 2};
  EXPECT_THAT(limited_rows(sorted, 3), ElementsAre(0, 6, 9));
  EXPECT_THAT(limited_rows(sorted, 8), ElementsAre(0, 1, 2, 3, 6, 7, 9, 10));
  EXPECT_THAT(limited_rows(std::vector<int64_t>{0, 0, 1, 2, 1, 2}, 4), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(hold_out(sorted).test, ElementsAre(5, 8, 11));
}

}  // namespace
}  // namespace bench::io
