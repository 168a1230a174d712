// The user's own images and text, as people save them.
#include "base/random.h"
#include "bench/base/text.h"
#include "bench/data/images.h"
#include "data/readers/corpus.h"
#include "gzip.h"

namespace bench::io {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

std::string idx(const std::vector<int>& shape, const std::string& values) {
  std::string bytes = "\0\0\x08"s + static_cast<char>(shape.size());
  for (const int size : shape) bytes += "\0\0\0"s + static_cast<char>(size);
  return bytes + values;
}

TEST(OwnImages, EmnistsNamesAnyCountAndClassesFromTheLabels) {
  const Scratch folder;
  const std::string train =
      folder.write("emnist-letters-train-images-idx3-ubyte.gz", gzipped(idx({3, 1, 2}, "abcdef")));
  folder.write("emnist-letters-train-labels-idx1-ubyte", idx({3}, "\x01\x02\x03"));
  folder.write("emnist-letters-test-images.idx3-ubyte", idx({1, 1, 2}, "gh"));
  folder.write("emnist-letters-test-labels-idx1-ubyte.gz", idx({1}, "\x1a"));
  for (const std::string& path : {folder.path(), train}) {
    const ImageSet set = read_images(path);
    EXPECT_EQ(set.train.pixels, "abcdef");
    EXPECT_EQ(set.test.pixels, "gh");
    EXPECT_EQ(set.train.columns, 2);
    EXPECT_EQ(set.classes, 27);
  }
  folder.write("emnist-digits-train-images-idx3-ubyte", idx({3, 1, 2}, "abcdef"));
  EXPECT_THAT(error_of([&] { read_images(folder.path()); }), HasSubstr("several sets"));
  folder.write("emnist-letters-train-labels-idx1-ubyte", idx({2}, "\x01\x02"));
  EXPECT_THAT(error_of([&] { read_images(train); }), AllOf(HasSubstr("3 images"), HasSubstr("2 labels")));
}

TEST(OwnImages, CsvGivesTheSameHoweverItWasSaved) {
  const std::string rows = "1,97,98,99,100\n0,101,102,103,104\n";
  const std::string header = "label,p1,p2,p3,p4\n";
  for (const std::string& text :
       {rows, header + rows, "\xef\xbb\xbf" + replace_all(header + rows, "\n", "\r\n"),
        replace_all(rows, "\n", "\r"), "sep=;\n" + replace_all(header + rows, ",", ";"),
        replace_all(rows, ",", "\t"), replace_all(rows, ",", " , "),
        "My digits, 2024,,,\n\n,,,,\nLABEL,1x1,1x2,2x1,2x2\n" + replace_all(rows, "\n", ",\n\n"),
        gzipped(rows), "\"1\";\"97,0\";98;99;100\n0;101.0;102;103;1.04e2"s,
        "a,b,c,d,Label\n97,98,99,100,1\n101,102,103,104,0\n"s,
        ",label,a,b,c,d\n0,1,97,98,99,100\n1,0,101,102,103,104\n"s,
        "p10,p11,p8,p9,class\n-,-,-,-,-\n99,100,97,98,1\n103,104,101,102,0\n"s,
        "file,label,p1,p2,p3,p4,notes\na.png,1,97,98,99,100,checked\nb.png,0,101,102,103,104,\n"s}) {
    const Scratch folder;
    const ImageSet set = read_images(folder.write("digits.csv", text));
    EXPECT_EQ(set.train.pixels + set.test.pixels, "abcdefgh") << text;
    EXPECT_EQ(std::pair(set.train.labels, set.test.labels), std::pair(std::vector{1}, std::vector{0}));
    EXPECT_THAT(set.notes.at(0).text, HasSubstr("the last sixth (1 image)"));
  }
}

TEST(OwnImages, ACsvsTestFileIsUsedIfItHasLabels) {
  const Scratch folder;
  folder.write("Train.csv", "label,a,b,c,d\n1,1,1,1,1\n0,2,2,2,2\n");
  folder.write("Test.csv", "4,97,97,97,97\n");
  EXPECT_EQ(read_images(folder.path()).test.pixels, "aaaa");
  folder.write("Test.csv", "a,b,c,d\n97,97,97,97\n");
  EXPECT_EQ(read_images(folder.path()).test.pixels, "\2\2\2\2");
}

TEST(OwnImages, ABadCsvNamesTheLineAndTheCause) {
  for (const auto& [text, cause] : {std::pair("", "no rows of numbers"),
                                    {"1,2,3,4,5\n\n0,2,3,4\n", "line 3"},
                                    {"1,2,3,0.5,5\n", "'0.5' in column 4"},
                                    {"1,0.5,0,1,5\n", "neither all from 0 to 1 nor all whole"},
                                    {"1,2.5,0,1,5\n", "or any from 0 to 1"},
                                    {"cat,2,3,4,5\n", "a label must be"},
                                    {"1,2,3,4,256\n", "0 to 255"},
                                    {"1,2,3,4,5,6\n", "6 values"},
                                    {"1,2,3,4\n", "no label"},
                                    {"0,2,3,4,1\n0,2,3,4,2\n", "--label-column last"},
                                    {"0,2,3,4,1\n0,2,3,4,1\n", "the label first"},
                                    {"#N/A,2,3,4,5\n", "'#N/A' in column 1"},
                                    {"<html>", "HTML page"}}) {
    const Scratch folder;
    EXPECT_THAT(error_of([&] { read_images(folder.write("x.csv", text)); }),
                AllOf(HasSubstr(cause), HasSubstr("; ")));
  }
}

/// 4 x 4 images of ten classes, each with a bright pixel of its own and a corner that is noise below
/// `corner`.
std::string table(const std::vector<int64_t>& labels, bool label_last, int64_t corner = 4) {
  Random random(0, 0);
  std::string text;
  for (const int64_t label : labels) {
    std::vector<std::string> cells = {std::to_string(random.below(corner))};
    for (int64_t pixel = 1; pixel < 16; ++pixel)
      cells.push_back(std::to_string(random.below(4) + (pixel == label + 2 || pixel == 15 ? 200 : 0)));
    cells.insert(label_last ? cells.end() : cells.begin(), std::to_string(label));
    text += join(cells, ",") + "\n";
  }
  return text;
}

std::vector<int64_t> labels_in_turn(int64_t first = 0) {
  std::vector<int64_t> labels(120);
  for (int64_t row = 0; row < 120; ++row) labels[row] = first + row % 10;
  return labels;
}

std::string all_of(const ImageSet& set) {
  return testing::PrintToString(std::pair(set.train.labels, set.test.labels)) + set.train.pixels +
         set.test.pixels;
}

TEST(OwnImages, ALabelInTheLastColumnIsNeverTakenForAPixel) {
  const Scratch folder;
  for (const int64_t corner : {1, 4, 256}) {
    const ImageSet clean = read_images(folder.write("first.csv", table(labels_in_turn(), false, corner)));
    const std::string rows = table(labels_in_turn(), true, corner);
    EXPECT_THAT(error_of([&] { read_images(folder.write("last.csv", rows)); }),
                AllOf(HasSubstr("could be column 1 or the last"), HasSubstr("--label-column last")));
    for (const int64_t column : {-1, 17})
      EXPECT_EQ(all_of(read_images(folder.path("last.csv"), column)), all_of(clean));
    for (const std::string heading : {"label\n", "Category\n", "class_id\n"})
      EXPECT_EQ(all_of(read_images(folder.write(
                    "headed.csv", join({"a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,", heading, rows}, "")))),
                all_of(clean));
  }
  EXPECT_THAT(error_of([&] { read_images(folder.path("last.csv"), 18); }), HasSubstr("has 17 columns"));
  std::vector<int64_t> two_digits = labels_in_turn();
  for (int64_t& label : two_digits) label = label < 5 ? 3 : 8;
  EXPECT_THAT(error_of([&] { read_images(folder.write("last.csv", table(two_digits, true))); }),
              HasSubstr("could be column 1 or the last"));
}

TEST(OwnImages, WhereEitherEndCouldBeTheLabelOnlyAHeadingOrTheFlagDecides) {
  const Scratch folder;
  const std::string rows = "1,97,98,99,0\n0,97,98,99,2\n";
  EXPECT_THAT(error_of([&] { read_images(folder.write("x.csv", rows)); }),
              HasSubstr("give --label-column first or --label-column last"));
  EXPECT_THAT(read_images(folder.path("x.csv"), 1).train.labels, ElementsAre(1));
  EXPECT_THAT(read_images(folder.write("x.csv", "sign,p1,p2,p3,p4\n" + rows)).train.labels, ElementsAre(1));
  EXPECT_THAT(read_images(folder.write("x.csv", "p1,p2,p3,p4,sign\n" + rows)).train.labels, ElementsAre(0));
}

TEST(OwnImages, TheHeldOutRowsCoverEveryClass) {
  const Scratch folder;
  std::vector<int64_t> labels = labels_in_turn();
  const std::string rows = table(labels, false);
  const ImageSet mixed = read_images(folder.write("mixed.csv", rows));
  EXPECT_EQ(mixed.train.pixels + mixed.test.pixels, parse_csv_images(rows, "")->pixels) << "its tail does";
  std::ranges::sort(labels);
  const ImageSet sorted = read_images(folder.write("sorted.csv", table(labels, false)));
  EXPECT_EQ(sorted.test.labels, (std::vector{0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 8, 8, 9, 9}));
  ASSERT_EQ(sorted.train.count(), 100);
  for (const Images* split : {&sorted.train, &sorted.test}) {
    for (int64_t row = 0; row < split->count(); ++row)
      EXPECT_GE(static_cast<uint8_t>(split->pixels.at(16 * row + split->labels[row] + 2)), 200);
  }
}

TEST(OwnImages, NumberedHeadingsAreNoSample) {
  const Scratch folder;
  const std::string rows = table(labels_in_turn(), false);
  for (const std::string header :
       {"0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16\n", "1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17\n"})
    EXPECT_EQ(all_of(read_images(folder.write("a.csv", header + rows))),
              all_of(read_images(folder.write("b.csv", rows))));
}

TEST(OwnImages, PixelsFromZeroToOneAreNotScaledTwice) {
  EXPECT_EQ(parse_csv_images("1,0,1,1.0,0\n0,0.38,3.84e-1,1,0.004\n", "")->pixels, "\0\xff\xff\0ab\xff\1"s);
  EXPECT_EQ(parse_csv_images("1,0,1,1,0\n", "")->pixels, "\0\xff\xff\0"s);
  EXPECT_EQ(parse_csv_images("1,0,1,2,0\n", "")->pixels, "\0\1\2\0"s);
}

TEST(OwnImages, AnEmptyClassGetsANote) {
  const Scratch folder;
  EXPECT_EQ(read_images(folder.write("x.csv", table(labels_in_turn(), false))).notes.size(), 1U);
  EXPECT_THAT(read_images(folder.write("x.csv", table(labels_in_turn(1), false))).notes.at(1).text,
              HasSubstr("class 0 is empty"));
}

TEST(OwnImages, QmnistsLabelsAreTheFirstOfTheirIntegers) {
  const Scratch folder;
  std::string labels = idx({2, 2}, "\0\0\0\7\1\2\3\4\0\0\0\3\0\0\0\0"s);
  labels[2] = 0x0c;
  for (const std::string split : {"train", "test"}) {
    folder.write("qmnist-" + split + "-images-idx3-ubyte", idx({2, 1, 1}, "ab"));
    folder.write("qmnist-" + split + "-labels-idx2-int.gz", gzipped(labels));
    folder.write("qmnist-" + split + "-labels.tsv", "7\t1\n3\t0\n");
  }
  EXPECT_EQ(all_of(read_images(folder.path())), "({ 7, 3 }, { 7, 3 })abab");
}

TEST(OwnImages, NestedFoldersKeepTheirTestFile) {
  for (const auto& [train, test] : {std::pair("signs_train/signs_train.csv", "signs_test/signs_test.csv"),
                                    {"archive/x/Train/train.csv", "archive/x/Test/test.csv"},
                                    {"train/train.csv", "test.csv"},
                                    {"train.csv", "test/test.csv"},
                                    {"train_set/train.csv", "test_set/test.csv"},
                                    {"training.csv", "test.csv"}}) {
    const Scratch folder;
    folder.write(test, "1,97,97,97,97\n");
    for (const std::string& path : {folder.write(train, "1,1,1,1,1\n0,2,2,2,1\n"), folder.path()})
      EXPECT_EQ(read_images(path).test.pixels, "aaaa") << train;
  }
  const Scratch folder;
  for (const char* name : {"a/train.csv", "b/train.csv"}) folder.write(name, "1,1,1,1,1\n0,2,2,2,2\n");
  EXPECT_THAT(error_of([&] { read_images(folder.path()); }), HasSubstr("several sets"));
  folder.write("train.csv", "1,97,97,97,97\n0,2,2,2,97\n");
  EXPECT_EQ(read_images(folder.path()).train.pixels, "aaaa") << "the top level wins";
}

TEST(Corpus, NumbersWordsByHowCommonTheyAreAndCapsThem) {
  const Corpus whole = tokenise("b a\n\n  a c a \n", "c new", "b", 100);
  EXPECT_THAT(whole.train, ElementsAre(2, 0, 1, 0, 3, 0, 1));
  EXPECT_THAT(whole.valid, ElementsAre(3, 4, 1));
  EXPECT_EQ(whole.vocabulary, 5);
  const Corpus capped = tokenise("b a\n\n  a c a \n", "c new", "b", 3);
  EXPECT_THAT(capped.train, ElementsAre(2, 0, 1, 0, 2, 0, 1));
  EXPECT_EQ(capped.vocabulary, 3);
  EXPECT_THAT(tokenise("<unk> <unk> a", "z", "", 100).valid, ElementsAre(0, 2));
}

TEST(Corpus, KeepsTheNumbersThatWeightsLearned) {
  const Corpus first = tokenise("b a a", "", "", 100);
  const Corpus later = tokenise("b b new a", "", "", 100, first.words);
  EXPECT_THAT(first.words, ElementsAre("a", "b", "<eos>", "<unk>"));
  EXPECT_THAT(later.train, ElementsAre(1, 1, 3, 0, 2));
  EXPECT_EQ(later.vocabulary, 4);
}

TEST(Corpus, AWordIsTheSameHoweverItsAccentsWereTyped) {
  for (const char* text : {"caf\u00e9 cafe\u0301 cafe caf\u00e9", "cafe\u0301 caf\u00e9 cafe cafe\u0301"}) {
    const Corpus corpus = tokenise(text, "cafe\u0301", "caf\u00e9", 100);
    EXPECT_THAT(corpus.train, ElementsAre(0, 0, 1, 0, 2));
    EXPECT_THAT(corpus.valid, ElementsAre(0, 2));
    EXPECT_THAT(corpus.test, ElementsAre(0, 2));
    EXPECT_EQ(corpus.vocabulary, 4);
  }
}

TEST(Corpus, GivesTheSameHoweverItWasSaved) {
  std::string text;
  for (int i = 0; i < 20; ++i) text += "größe 日本 word" + std::to_string(i % 3) + "\n";
  const Scratch folder;
  const Corpus clean = read_corpus(folder.write("t", text), 100);
  EXPECT_EQ(clean.train.size(), 72U);
  EXPECT_THAT(clean.test, ElementsAre(0, 1, 4, 2));
  for (const std::string& saved :
       {"\xef\xbb\xbf" + replace_all(text, "\n", "\r\n\r\n"), replace_all(text, "\n", "\r"),
        replace_all(text, " ", "\u00a0\t"), gzipped(text), trim(text)}) {
    const Corpus corpus = read_corpus(folder.write("t", saved), 100);
    EXPECT_EQ(corpus.train, clean.train);
    EXPECT_EQ(corpus.test, clean.test);
  }
  EXPECT_THAT(error_of([&] { read_corpus(folder.write("t", " \n\n"), 9); }), HasSubstr("is empty"));
  EXPECT_THAT(error_of([&] { read_corpus(folder.write("t", "\x89PNG\0\0"s), 9); }), HasSubstr("is not text"));
  EXPECT_THAT(error_of([&] { read_corpus(folder.path(), 9); }), HasSubstr("0 files with 'train'"));
}

TEST(Unpacking, StopsAtTheLimitAndGetsALargeFileWhole) {
  const Scratch folder;
  std::string packed;
  const std::string member = gzipped(std::string(1 << 20, 'x'));
  for (int i = 0; i < 70; ++i) packed += member;
  const std::string path = folder.write("large.gz", packed);
  EXPECT_EQ(read_unpacked(path, 70 << 20).size(), 70U << 20U);
  EXPECT_THAT(error_of([&] { read_unpacked(path, (70 << 20) - 1); }), HasSubstr("holds more than"));
}

}  // namespace
}  // namespace bench::io
