#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "bench/base/files.h"

namespace bench::io {

struct Picture {
  int64_t rows = 0;
  int64_t columns = 0;
  std::string rgb;  // three bytes a pixel
};

enum class Look {
  as_shown,   // a PNG is laid on white where it is transparent, and a JPEG is turned upright
  as_stored,  // as torchvision has it, without either
};

/// A JPEG, PNG, WebP, BMP, TIFF or PPM, whatever it is called. Throws Error with the bare cause.
Picture decode_picture(const std::string& bytes, Look look);
/// As shown. Throws Error.
Picture read_picture(const Path& path);
void write_png(const Path& path, const Picture& picture);
std::string encode_jpeg(const Picture& picture, int quality);
/// Whether write_png() wrote the file that starts so.
bool is_our_png(std::string_view start);

/// What a JPEG's markers say and TurboJPEG does not pass on. One tag is not worth an EXIF library.
struct JpegFacts {
  int orientation = 1;  // as EXIF numbers them, from 1 to 8
  bool ends = false;    // the picture's data is followed by its end marker
};

JpegFacts jpeg_facts(std::string_view bytes);

}  // namespace bench::io
