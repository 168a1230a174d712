// The user's own images, text and pictures, as people save them.
#include <turbojpeg.h>

#include "bench/core/text.h"
#include "bench/io/corpus.h"
#include "bench/io/images.h"
#include "bench/io/picture.h"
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
        ",label,a,b,c,d\n0,1,97,98,99,100\n1,0,101,102,103,104\n"s}) {
    const Scratch folder;
    const ImageSet set = read_images(folder.write("digits.csv", text));
    EXPECT_EQ(set.train.pixels + set.test.pixels, "abcdefgh") << text;
    EXPECT_EQ(set.train.labels + set.test.labels, "\x01\0"s);
    EXPECT_THAT(set.remark, HasSubstr("the last 1 images"));
  }
}

TEST(OwnImages, ACsvsTestFileIsUsedIfItHasLabels) {
  const Scratch folder;
  folder.write("Train.csv", "1,1,1,1,1\n0,2,2,2,2\n");
  folder.write("Test.csv", "4,97,97,97,97\n");
  EXPECT_EQ(read_images(folder.path()).test.pixels, "aaaa");
  folder.write("Test.csv", "a,b,c,d\n97,97,97,97\n");
  EXPECT_EQ(read_images(folder.path()).test.pixels, "\2\2\2\2");
}

TEST(OwnImages, ABadCsvNamesTheLineAndTheCause) {
  for (const auto& [text, cause] : {std::pair("", "no rows of numbers"),
                                    {"1,2,3,4,5\n\n0,2,3,4\n", "line 3"},
                                    {"1,2,3,0.5,5\n", "'0.5' in column 4"},
                                    {"cat,2,3,4,5\n", "a label must be"},
                                    {"1,2,3,4,256\n", "0 to 255"},
                                    {"1,2,3,4,5,6\n", "6 values"},
                                    {"1,2,3,4\n", "no label"},
                                    {"0,2,3,4,1\n0,2,3,4,2\n", "the label first"},
                                    {"#N/A,2,3,4,5\n", "'#N/A' in column 1"},
                                    {"<html>", "HTML page"}}) {
    const Scratch folder;
    EXPECT_THAT(error_of([&] { read_images(folder.write("x.csv", text)); }),
                AllOf(HasSubstr(cause), HasSubstr("; ")));
  }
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

std::string jpeg_of(const Picture& picture) {
  const std::unique_ptr<void, int (*)(tjhandle)> encoder(tjInitCompress(), tjDestroy);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  tjCompress2(encoder.get(), reinterpret_cast<const unsigned char*>(picture.rgb.data()),
              static_cast<int>(picture.columns), 0, static_cast<int>(picture.rows), TJPF_RGB, &bytes, &size,
              TJSAMP_444, 100, 0);
  const std::unique_ptr<unsigned char, void (*)(unsigned char*)> owner(bytes, tjFree);
  return {bytes, bytes + size};
}

TEST(Picture, ReadsPngAndJpegAndRefusesTheRest) {
  const Scratch folder;
  Picture picture{20, 30};
  for (int i = 0; i < 600; ++i) picture.rgb += {static_cast<char>(i / 30), 60, 120};
  write_png(folder.path("p"), picture);
  EXPECT_EQ(read_picture(folder.path("p")).rgb, picture.rgb);
  const std::string png = read_file(folder.path("p"), 9999);
  std::string jpeg = jpeg_of(picture);
  const Picture lossy = read_picture(folder.write("j", jpeg));
  EXPECT_EQ(lossy.columns, 30);
  for (size_t i = 0; i < picture.rgb.size(); ++i) ASSERT_NEAR(lossy.rgb.at(i), picture.rgb[i], 3);

  for (const std::string& bad :
       {""s, "GIF89a"s, png.substr(0, png.size() / 2), jpeg.substr(0, jpeg.size() - 20)})
    EXPECT_THAT(error_of([&] { read_picture(folder.write("bad", bad)); }),
                HasSubstr("cannot use the picture"));
  const size_t size_at = jpeg.find("\xff\xc0") + 5;
  EXPECT_THAT(
      error_of([&] { read_picture(folder.write("huge", jpeg.replace(size_at, 4, "\xf0\x01\xf0\x01"))); }),
      HasSubstr("above the limit"));
  EXPECT_THAT(
      error_of([&] { read_picture(folder.write("hollow", jpeg.replace(size_at, 4, "\x10\x01\x10\x01"))); }),
      HasSubstr("it is truncated"));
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
