#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace bench::io {

struct IdxHeader {
  std::vector<int64_t> shape;
  size_t bytes = 0;  // the values follow
};

/// Checks that `content` is a whole IDX array of bytes with `dimensions` dimensions. Errors start with
/// `name`.
IdxHeader parse_idx(std::string_view content, size_t dimensions, const std::string& name);

}  // namespace bench::io
