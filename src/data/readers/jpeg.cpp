#include <algorithm>
#include <cstdint>

#include "picture.h"

namespace bench::io {
namespace {

/// Reads 0 past the end.
size_t number_at(std::string_view bytes, size_t at, size_t size, bool big_endian = true) {
  size_t value = 0;
  for (size_t i = 0; i < size && at + size <= bytes.size(); ++i)
    value = value * 256 + static_cast<uint8_t>(bytes[at + (big_endian ? i : size - 1 - i)]);
  return value;
}

/// EXIF is a TIFF header, then a directory: a count, and entries of a tag, a type, a count and a value.
int orientation_in(std::string_view tiff) {
  constexpr size_t kOrientationTag = 0x0112;
  const auto number = [&](size_t at, size_t size) {
    return number_at(tiff, at, size, tiff.starts_with("MM"));
  };
  const size_t directory = number(4, 4);
  for (size_t entry = 0; entry < number(directory, 2); ++entry) {
    const size_t at = directory + 2 + 12 * entry;
    const size_t value = number(at + 8, 2);
    if (number(at, 2) == kOrientationTag && value >= 1 && value <= 8) return static_cast<int>(value);
  }
  return 1;
}

}  // namespace

JpegFacts jpeg_facts(std::string_view bytes) {
  constexpr size_t kStartOfScan = 0xda;
  constexpr size_t kExif = 0xe1;
  constexpr std::string_view kExifHeader("Exif\0\0", 6);
  JpegFacts facts;
  for (size_t at = bytes.find('\xff', 2); at < bytes.size(); at = bytes.find('\xff', at)) {
    const size_t marker = number_at(bytes, ++at, 1);
    if (marker == 0xff || marker == 0) continue;  // padding
    if (marker == kStartOfScan) {
      facts.ends = bytes.find("\xff\xd9", at) != std::string_view::npos;
      break;
    }
    const size_t length = std::max<size_t>(number_at(bytes, at + 1, 2), 2);
    const std::string_view body = bytes.substr(std::min(at + 3, bytes.size()), length - 2);
    if (marker == kExif && body.starts_with(kExifHeader))
      facts.orientation = orientation_in(body.substr(kExifHeader.size()));
    at += 1 + length;
  }
  return facts;
}

}  // namespace bench::io
