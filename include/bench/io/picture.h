#pragma once

#include <cstdint>
#include <string>

#include "bench/io/files.h"

namespace bench::io {

struct Picture {
  int64_t rows = 0;
  int64_t columns = 0;
  std::string rgb;  // three bytes a pixel
};

/// A PNG, laid on white where it is transparent, or a JPEG, turned upright. Throws Error.
Picture read_picture(const Path& path);
void write_png(const Path& path, const Picture& picture);

}  // namespace bench::io
