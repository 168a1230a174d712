#include "picture.h"

#include <leptonica/allheaders.h>
#include <png.h>
#include <turbojpeg.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/files/limits.h"
#include "bench/base/error.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"

namespace bench::io {
namespace {

/// `most_pixels` is what a file of its size could hold, so that a header alone allocates nothing.
Picture blank(int64_t rows, int64_t columns, int64_t most_pixels) {
  if (rows * columns > kMaxPicturePixels) {
    throw Error("it is {}x{}, above the limit of {} pixels", columns, rows, with_commas(kMaxPicturePixels));
  }
  if (rows * columns > most_pixels || rows * columns <= 0) throw Error("it is truncated");
  return {rows, columns, std::string(rows * columns * 3, '\xff')};
}

constexpr size_t kPngSignatureBytes = 8;
constexpr size_t kPngStartBytes = 33;  // the signature and the header's chunk
/// A text chunk, with its length and checksum.
constexpr std::string_view kOurChunk("\0\0\0\x0etEXtSoftware\0bench\x08\xa8\x0e\xba", 26);

/// libpng's simple interface would apply the gamma that these give. Pillow keeps the stored values.
std::string without_colour_chunks(const std::string& png) {
  std::string kept = png.substr(0, kPngSignatureBytes);
  size_t at = kept.size();
  while (at + 8 <= png.size() && png.compare(at + 4, 4, "IDAT") != 0) {
    const size_t size = 12 + size_t{png_get_uint_32(reinterpret_cast<png_const_bytep>(&png[at]))};
    if (!contains(std::array{"gAMA", "iCCP", "cHRM", "cICP"}, png.substr(at + 4, 4)))
      kept.append(png, at, size);
    at += size;
  }
  return kept.append(png, std::min(at, png.size()));
}

Picture decode_png(const std::string& bytes, Look look) {
  constexpr int64_t kMostPixelsPerByte = 8 * 1032;  // one bit each, at deflate's best
  png_image image{.version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, void (*)(png_imagep)> release(&image, png_image_free);
  if (png_image_begin_read_from_memory(&image, bytes.data(), bytes.size()) == 0) throw Error(image.message);
  Picture picture = blank(image.height, image.width, kMostPixelsPerByte * std::ssize(bytes));
  const bool drops_alpha = look == Look::as_stored && (image.format & PNG_FORMAT_FLAG_ALPHA) != 0;
  image.format = drops_alpha ? PNG_FORMAT_RGBA : PNG_FORMAT_RGB;
  image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  std::string rgba(drops_alpha ? picture.rows * picture.columns * 4 : 0, '\0');
  if (png_image_finish_read(&image, nullptr, (drops_alpha ? rgba : picture.rgb).data(), 0, nullptr) == 0)
    throw Error("it is damaged or truncated ({})", static_cast<const char*>(image.message));
  for (size_t pixel = 0; pixel < rgba.size() / 4; ++pixel) rgba.copy(&picture.rgb[3 * pixel], 3, 4 * pixel);
  return picture;
}

/// libjpeg warns alike of damage and of oddities that change no pixel, such as those of Samsung's cameras.
bool is_harmless(std::string_view warning) {
  return std::ranges::any_of(
      std::array{"Invalid SOS parameters", "extraneous bytes before marker", "unknown JFIF revision",
                 "Unknown Adobe color transform"},
      [&](const char* oddity) { return warning.find(oddity) != std::string_view::npos; });
}

Picture upright(Picture stored, int orientation) {
  if (orientation == 1) return stored;
  const bool transposed = orientation >= 5;
  const bool mirrored = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool flipped = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Picture shown{transposed ? stored.columns : stored.rows, transposed ? stored.rows : stored.columns};
  shown.rgb.reserve(stored.rgb.size());
  for (int64_t y = 0; y < shown.rows; ++y) {
    for (int64_t x = 0; x < shown.columns; ++x) {
      auto [row, column] = transposed ? std::pair(x, y) : std::pair(y, x);
      if (flipped) row = stored.rows - 1 - row;
      if (mirrored) column = stored.columns - 1 - column;
      shown.rgb.append(stored.rgb, 3 * (row * stored.columns + column), 3);
    }
  }
  return shown;
}

Picture decode_jpeg(const std::string& bytes, Look look) {
  constexpr int64_t kMostPixelsPerByte = 8 * 64 * 4;  // a bit for each block
  const std::unique_ptr<void, int (*)(tjhandle)> decoder(tjInitDecompress(), tjDestroy);
  const auto check = [&](int status) {
    if (status == 0) return;
    if (const std::string problem = tjGetErrorStr2(decoder.get()); !is_harmless(problem))
      throw Error(problem);
  };
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  int columns = 0;
  int rows = 0;
  int sampling = 0;
  int colours = 0;
  check(tjDecompressHeader3(decoder.get(), data, bytes.size(), &columns, &rows, &sampling, &colours));
  Picture picture = blank(rows, columns, kMostPixelsPerByte * std::ssize(bytes));
  const JpegFacts facts = jpeg_facts(bytes);
  if (!facts.ends) throw Error("it is truncated");  // libjpeg would tell only its first warning

  const bool inked = colours == TJCS_CMYK || colours == TJCS_YCCK;
  std::vector<unsigned char> inks(inked ? picture.rows * picture.columns * 4 : 0);
  check(tjDecompress2(decoder.get(), data, bytes.size(),
                      inked ? inks.data() : reinterpret_cast<unsigned char*>(picture.rgb.data()), columns, 0,
                      rows, inked ? TJPF_CMYK : TJPF_RGB, TJFLAG_LIMITSCANS));
  for (size_t pixel = 0; pixel < inks.size() / 4; ++pixel) {  // Adobe stores 255 for no ink
    for (size_t colour = 0; colour < 3; ++colour)
      picture.rgb[3 * pixel + colour] =
          static_cast<char>((inks[4 * pixel + colour] * inks[4 * pixel + 3] + 127) / 255);
  }
  return upright(std::move(picture), look == Look::as_shown ? facts.orientation : 1);
}

/// WebP, BMP, TIFF and PPM.
Picture decode_other(const std::string& bytes, Look look) {
  [[maybe_unused]] static const int loud = setMsgSeverity(L_SEVERITY_NONE);
  const auto* data = reinterpret_cast<const l_uint8*>(bytes.data());
  int format = IFF_UNKNOWN;
  if (bytes.size() >= 12) findFileFormatBuffer(data, &format);
  if (format != IFF_WEBP && format != IFF_BMP && format != IFF_PNM && !L_FORMAT_IS_TIFF(format))
    throw Error(bytes.empty() ? "it is empty" : "it is no JPEG, PNG, WebP, BMP, TIFF or PPM");
  const auto owned = [](PIX* made) {
    if (made == nullptr) throw Error("it is damaged, truncated, or a rare kind of its format");
    return std::shared_ptr<PIX>(made, [](PIX* pix) { pixDestroy(&pix); });
  };
  int rows = 0;
  int columns = 0;
  if (pixReadHeaderMem(data, bytes.size(), nullptr, &columns, &rows, nullptr, nullptr, nullptr) != 0)
    owned(nullptr);
  Picture picture = blank(rows, columns, INT64_MAX);
  std::shared_ptr<PIX> pix = owned(pixConvertTo32(owned(pixReadMem(data, bytes.size())).get()));
  if (look == Look::as_shown) pix = owned(pixRemoveAlpha(pix.get()));
  // A TIFF's orientation may have exchanged them.
  picture.rows = pixGetHeight(pix.get());
  picture.columns = pixGetWidth(pix.get());
  picture.rgb.resize(3 * picture.rows * picture.columns);
  const l_uint32* words = pixGetData(pix.get());
  for (size_t i = 0; i < picture.rgb.size(); ++i)
    picture.rgb[i] = static_cast<char>(words[i / 3] >> (24 - 8 * (i % 3)));
  return picture;
}

}  // namespace

Picture decode_picture(const std::string& bytes, Look look) {
  if (bytes.starts_with("\x89PNG")) return decode_png(without_colour_chunks(bytes), look);
  return bytes.starts_with("\xff\xd8") ? decode_jpeg(bytes, look) : decode_other(bytes, look);
}

std::string encode_jpeg(const Picture& picture, int quality) {
  const std::unique_ptr<void, int (*)(tjhandle)> encoder(tjInitCompress(), tjDestroy);
  const auto columns = static_cast<int>(picture.columns);
  const auto rows = static_cast<int>(picture.rows);
  unsigned long size = tjBufSize(columns, rows, TJSAMP_420);
  std::string jpeg(size, '\0');
  auto* bytes = reinterpret_cast<unsigned char*>(jpeg.data());
  if (tjCompress2(encoder.get(), reinterpret_cast<const unsigned char*>(picture.rgb.data()), columns, 0, rows,
                  TJPF_RGB, &bytes, &size, TJSAMP_420, quality, TJFLAG_NOREALLOC) != 0)
    throw Error(tjGetErrorStr2(encoder.get()), Exit::failed);
  jpeg.resize(size);
  return jpeg;
}

bool is_our_png(std::string_view start) {
  return start.size() > kPngStartBytes && start.substr(kPngStartBytes).starts_with(kOurChunk);
}

Picture read_picture(const Path& path) {
  const std::string bytes = read_file(path, kMaxPictureBytes);
  try {
    return decode_picture(bytes, Look::as_shown);
  } catch (const Error& error) {
    throw Error("cannot use the picture '{}': {}; give --data a sound PNG or JPEG", path.string(),
                error.what());
  }
}

void write_png(const Path& path, const Picture& picture) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(picture.columns),
                  .height = static_cast<png_uint_32>(picture.rows),
                  .format = PNG_FORMAT_RGB};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, picture.rgb.data(), 0, nullptr) == 0)
    throw Error(Exit::failed, "cannot encode '{}': {}", path.string(),
                static_cast<const char*>(image.message));
  bytes.resize(size);
  replace_file(path, bytes.insert(kPngStartBytes, kOurChunk));
}

}  // namespace bench::io
