#include "bench/io/idx.h"

#include <fmt/format.h>

#include "bench/core/error.h"
#include "bench/core/text.h"

namespace bench::io {

IdxHeader parse_idx(std::string_view content, size_t dimensions, const std::string& name) {
  const auto refuse = [&](const std::string& problem) {
    return Error(fmt::format("'{}' {}", name, problem));
  };
  if (content.empty()) throw refuse("is empty");
  refuse_html(content, name);
  IdxHeader header{{}, 4 + 4 * dimensions};
  if (content.size() < header.bytes) throw refuse("is truncated");
  if (content.substr(0, 3) != std::string_view("\0\0\x08", 3)) throw refuse("is not an IDX file of bytes");
  if (static_cast<size_t>(content[3]) != dimensions) {
    throw refuse(fmt::format("does not hold {}", dimensions == 1 ? "labels" : "images"));
  }

  double claimed = 1;  // three 32-bit sizes can overflow an integer
  for (size_t at = 4; at < header.bytes; at += 4) {
    int64_t size = 0;
    for (const char byte : content.substr(at, 4)) size = size * 256 + static_cast<unsigned char>(byte);
    header.shape.push_back(size);
    claimed *= static_cast<double>(size);
  }
  const auto held = static_cast<double>(content.size() - header.bytes);
  if (held != claimed) {
    throw refuse(fmt::format("is {}: it holds {} bytes of data where its header says {}",
                             held < claimed ? "truncated" : "too long", with_commas(held),
                             with_commas(claimed)));
  }
  return header;
}

Images idx_images(std::string images, const std::string& images_name, std::string labels,
                  const std::string& labels_name) {
  const IdxHeader header = parse_idx(images, 3, images_name);
  labels.erase(0, parse_idx(labels, 1, labels_name).bytes);
  if (header.shape[0] != std::ssize(labels)) {
    throw Error(fmt::format("'{}' has {} images but '{}' has {} labels", images_name, header.shape[0],
                            labels_name, labels.size()));
  }
  images.erase(0, header.bytes);
  if (images.empty()) throw Error(fmt::format("'{}' holds no pixels", images_name));
  return {header.shape[1], header.shape[2], std::move(images), std::move(labels)};
}

void refuse_html(std::string_view content, const std::string& name) {
  const std::string start = lower(content.substr(0, 512));
  if (trim(start).starts_with("<!doctype") || trim(start).starts_with("<?xml") ||
      (!start.starts_with('\0') && start.find("<html") != std::string::npos)) {
    throw Error(fmt::format("'{}' is an HTML page, not data", name));
  }
}

}  // namespace bench::io
