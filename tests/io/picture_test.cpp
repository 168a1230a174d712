#include "data/readers/picture.h"

#include <turbojpeg.h>

#include "support/scratch.h"

namespace bench::io {
namespace {

using namespace std::string_literals;

std::string jpeg_of(const Picture& picture, TJPF format = TJPF_RGB) {
  const std::unique_ptr<void, int (*)(tjhandle)> encoder(tjInitCompress(), tjDestroy);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  tjCompress2(encoder.get(), reinterpret_cast<const unsigned char*>(picture.rgb.data()),
              static_cast<int>(picture.columns), 0, static_cast<int>(picture.rows), format, &bytes, &size,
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

TEST(Picture, APngKeepsItsStoredValuesWhateverItsGamma) {
  const Scratch folder;
  write_png(folder.path("p"), {1, 1, "\x10\x40\x80"});
  std::string png = read_file(folder.path("p"), 9999);
  png.replace(png.find("sRGB") - 4, 13, "\0\0\0\x04gAMA\0\x01\x86\xa0\x31\xe8\x96\x5f"s);  // linear
  for (const Look look : {Look::as_shown, Look::as_stored})
    EXPECT_EQ(decode_picture(png, look).rgb, "\x10\x40\x80");
}

TEST(Picture, ReadsWebpBmpAndPpm) {
  const std::string webp =
      "RIFF\60\0\0\0WEBPVP\70L\44\0\0\0\57\1\0\0\0\17\100\220m\33\332v\323\23d\333\206\266\235\364\4\331\266\241mG\375\374\307\377\333\240\2\21\375\17"s;
  const std::string bmp =
      "BM\76\0\0\0\0\0\0\0\66\0\0\0\50\0\0\0\2\0\0\0\1\0\0\0\1\0\30\0\0\0\0\0\10\0\0\0\304\16\0\0\304\16\0\0\0\0\0\0\0\0\0\0cbafed\0\0"s;
  for (const std::string& bytes : {webp, bmp, "P6\n2 1\n255\nabcdef"s}) {
    const Picture picture = decode_picture(bytes, Look::as_stored);
    EXPECT_EQ(std::pair(picture.columns, picture.rgb), std::pair(int64_t{2}, "abcdef"s));
    EXPECT_THAT(error_of([&] { decode_picture(bytes.substr(0, bytes.size() - 5), Look::as_stored); }),
                HasSubstr("truncated"));
  }
}

TEST(Picture, AJpegIsTurnedAsItsExifSays) {
  const Scratch folder;
  Picture stored{2, 3};
  for (int pixel = 0; pixel < 6; ++pixel) stored.rgb += std::string(3, static_cast<char>(40 * pixel));
  char orientation = 0;
  for (const std::string shown :
       {"012345", "210543", "543210", "345012", "031425", "304152", "524130", "251403"}) {
    ++orientation;
    const std::string big = "MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s + orientation + "\0\0"s;
    const std::string little = "II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"s + orientation + "\0\0\0"s;
    for (const std::string& tiff : {big, little}) {
      const Picture picture =
          read_picture(folder.write("j", jpeg_of(stored).insert(2, "\xff\xe1\0\x1e"s + "Exif\0\0"s + tiff)));
      EXPECT_EQ(picture.columns, orientation < 5 ? 3 : 2);
      for (size_t pixel = 0; pixel < 6; ++pixel)
        EXPECT_NEAR(static_cast<uint8_t>(picture.rgb.at(3 * pixel)), 40 * (shown[pixel] - '0'), 4) << shown;
    }
  }
}

TEST(Picture, CmykOpens) {
  const Scratch folder;
  const Picture picture = read_picture(folder.write("j", jpeg_of({1, 1, "\xff\x80\0\x80"s}, TJPF_CMYK)));
  for (size_t colour = 0; colour < 3; ++colour)
    EXPECT_NEAR(static_cast<uint8_t>(picture.rgb.at(colour)), 128 - 64.0 * colour, 2);
}

TEST(Picture, AHarmlessWarningIsNoRefusalAndHidesNoTruncation) {
  const Scratch folder;
  Picture picture{16, 16};
  for (int i = 0; i < 768; ++i) picture.rgb += static_cast<char>(i * i);
  std::string jpeg = jpeg_of(picture);
  const std::string clean = read_picture(folder.write("j", jpeg)).rgb;
  jpeg[jpeg.find("\xff\xda") + 12] = 0;  // the last coefficient of the scan, as Samsung's cameras write it
  EXPECT_EQ(read_picture(folder.write("j", jpeg + "a trailer")).rgb, clean);
  EXPECT_THAT(error_of([&] { read_picture(folder.write("j", jpeg.substr(0, jpeg.size() - 40))); }),
              HasSubstr("truncated"));
}

}  // namespace
}  // namespace bench::io
