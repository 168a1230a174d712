#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "bench/data/images.h"

namespace bench::io {

struct IdxHeader {
  std::vector<int64_t> shape;
  size_t bytes = 0;  // the values follow
};

/// Checks that `content` is a whole IDX array with `dimensions` dimensions, of bytes or of 4-byte integers.
/// Errors start with `name`.
IdxHeader parse_idx(std::string_view content, size_t dimensions, const std::string& name,
                    size_t value_bytes = 1);

/// A pair of IDX files' contents, which must have the same count.
Images idx_images(std::string images, const std::string& images_name, std::string_view label_file,
                  const std::string& labels_name);

/// Throws Error if `content` is a web page, as a failed download often is.
void refuse_html(std::string_view content, const std::string& name);

}  // namespace bench::io
