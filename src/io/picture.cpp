#include "bench/io/picture.h"

#include <fmt/format.h>
#include <png.h>
#include <turbojpeg.h>

#include <memory>

#include "bench/core/error.h"
#include "bench/core/text.h"
#include "bench/io/limits.h"

namespace bench::io {
namespace {

/// `most_pixels` is what a file of its size could hold, so that a header alone allocates nothing.
Picture blank(int64_t rows, int64_t columns, int64_t most_pixels) {
  if (rows * columns > kMaxPicturePixels) {
    throw Error(fmt::format("it is {}x{}, above the limit of {} pixels", columns, rows,
                            with_commas(kMaxPicturePixels)));
  }
  if (rows * columns > most_pixels || rows * columns <= 0) throw Error("it is truncated");
  return {rows, columns, std::string(rows * columns * 3, '\xff')};
}

Picture decode_png(const std::string& bytes) {
  constexpr int64_t kMostPixelsPerByte = 8 * 1032;  // one bit each, at deflate's best
  png_image image{.version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, void (*)(png_imagep)> release(&image, png_image_free);
  if (png_image_begin_read_from_memory(&image, bytes.data(), bytes.size()) == 0) throw Error(image.message);
  Picture picture = blank(image.height, image.width, kMostPixelsPerByte * std::ssize(bytes));
  image.format = PNG_FORMAT_RGB;
  image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  if (png_image_finish_read(&image, nullptr, picture.rgb.data(), 0, nullptr) == 0)
    throw Error(fmt::format("it is damaged or truncated ({})", static_cast<const char*>(image.message)));
  return picture;
}

Picture decode_jpeg(const std::string& bytes) {
  constexpr int64_t kMostPixelsPerByte = 8 * 64 * 4;  // a bit for each block
  const std::unique_ptr<void, int (*)(tjhandle)> decoder(tjInitDecompress(), tjDestroy);
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  int columns = 0;
  int rows = 0;
  int sampling = 0;
  int colours = 0;
  if (tjDecompressHeader3(decoder.get(), data, bytes.size(), &columns, &rows, &sampling, &colours) != 0)
    throw Error(tjGetErrorStr2(decoder.get()));
  Picture picture = blank(rows, columns, kMostPixelsPerByte * std::ssize(bytes));
  if (tjDecompress2(decoder.get(), data, bytes.size(), reinterpret_cast<unsigned char*>(picture.rgb.data()),
                    columns, 0, rows, TJPF_RGB, TJFLAG_STOPONWARNING | TJFLAG_LIMITSCANS) != 0) {
    throw Error(tjGetErrorStr2(decoder.get()));
  }
  return picture;
}

}  // namespace

Picture read_picture(const Path& path) {
  const std::string bytes = read_file(path, kMaxPictureBytes);
  try {
    if (bytes.starts_with("\x89PNG")) return decode_png(bytes);
    if (bytes.starts_with("\xff\xd8")) return decode_jpeg(bytes);
    throw Error(bytes.empty() ? "it is empty" : "it is neither a PNG nor a JPEG");
  } catch (const Error& error) {
    throw Error(fmt::format("cannot use the picture '{}': {}; give --data a sound PNG or RGB JPEG",
                            path.string(), error.what()));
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
    throw Error(fmt::format("cannot encode '{}': {}", path.string(), static_cast<const char*>(image.message)),
                Exit::failed);
  replace_file(path, std::string_view(bytes).substr(0, size));
}

}  // namespace bench::io
