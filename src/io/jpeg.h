#pragma once

#include <string_view>

namespace bench::io {

/// What a JPEG's markers say and TurboJPEG does not pass on. One tag is not worth an EXIF library.
struct JpegFacts {
  int orientation = 1;  // as EXIF numbers them, from 1 to 8
  bool ends = false;    // the picture's data is followed by its end marker
};

JpegFacts jpeg_facts(std::string_view bytes);

}  // namespace bench::io
