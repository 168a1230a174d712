#pragma once

#include <zlib.h>

#include "bench/base/files.h"
#include "support/scratch.h"

namespace bench::io {

inline std::string gzipped(const std::string& content) {
  const Scratch scratch;
  gzFile file = gzopen(scratch.path("f").c_str(), "wb");
  gzwrite(file, content.data(), static_cast<unsigned>(content.size()));
  gzclose(file);
  return read_file(scratch.path("f"), 1 << 20);
}

}  // namespace bench::io
