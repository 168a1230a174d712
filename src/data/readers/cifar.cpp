#include "cifar.h"

#include <charconv>

namespace bench::io {

void add_cifar_records(Images& images, std::string_view file) {
  constexpr int64_t kSide = 32;
  constexpr size_t kPixelBytes = 3 * kSide * kSide;
  images.rows = images.columns = kSide;
  images.channels = 3;
  for (; file.size() > kPixelBytes; file.remove_prefix(1 + kPixelBytes)) {
    images.labels.push_back(static_cast<uint8_t>(file[0]));
    images.pixels += file.substr(1, kPixelBytes);
  }
}

// libarchive would bring libxml2 and ICU into the wheel, for one known archive whose files have hashes.
std::string_view tar_member(std::string_view archive, std::string_view name) {
  constexpr size_t kBlock = 512;  // a header has the name at its start, and the size in octal at 124
  while (archive.size() >= kBlock) {
    const std::string_view header = archive.substr(0, kBlock);
    archive.remove_prefix(kBlock);
    size_t size = 0;
    std::from_chars(&header[124], &header[136], size, 8);
    if (size > archive.size()) break;
    if (header.substr(0, header.find('\0')).ends_with(name)) return archive.substr(0, size);
    archive.remove_prefix(std::min(archive.size(), (size + kBlock - 1) / kBlock * kBlock));
  }
  return {};
}

}  // namespace bench::io
