#include "idx.h"

#include "bench/base/error.h"
#include "bench/base/text.h"

namespace bench::io {

namespace {

constexpr char kBytes = 0x08;
constexpr char kIntegers = 0x0c;  // of 32 bits

int64_t big_endian(std::string_view bytes) {
  int64_t value = 0;
  for (const char byte : bytes) value = value * 256 + static_cast<unsigned char>(byte);
  return value;
}

/// A byte each, or as in QMNIST a row of integers for each image, which starts with the label.
std::vector<int32_t> labels_in(std::string_view content, const std::string& name) {
  const bool bytes = content.size() < 4 || content[2] != kIntegers;
  const size_t size = bytes ? 1 : 4;
  const IdxHeader header = parse_idx(content, !bytes && content[3] == 2 ? 2 : 1, name, size);
  const size_t row_bytes = size * (header.shape.size() == 2 ? header.shape[1] : 1);
  std::vector<int32_t> labels;
  for (size_t at = header.bytes; at < content.size(); at += row_bytes) {
    const int64_t label = big_endian(content.substr(at, size));
    if (label > 255) throw Error("'{}' has a label outside 0 to 255, at sample {}", name, labels.size());
    labels.push_back(static_cast<int32_t>(label));
  }
  return labels;
}

}  // namespace

IdxHeader parse_idx(std::string_view content, size_t dimensions, const std::string& name,
                    size_t value_bytes) {
  const char type = value_bytes == 1 ? kBytes : kIntegers;
  if (content.empty()) throw Error("'{}' is empty", name);
  refuse_html(content, name);
  IdxHeader header{{}, 4 + 4 * dimensions};
  if (content.size() < header.bytes) throw Error("'{}' is truncated", name);
  if (content.substr(0, 3) != std::string{0, 0, type}) throw Error("'{}' is not an IDX file of bytes", name);
  if (static_cast<size_t>(content[3]) != dimensions) {
    throw Error("'{}' does not hold {}", name, dimensions == 1 ? "labels" : "images");
  }

  auto claimed = static_cast<double>(value_bytes);  // three 32-bit sizes can overflow an integer
  for (size_t at = 4; at < header.bytes; at += 4) {
    const int64_t size = big_endian(content.substr(at, 4));
    header.shape.push_back(size);
    claimed *= static_cast<double>(size);
  }
  const auto held = static_cast<double>(content.size() - header.bytes);
  if (held != claimed) {
    throw Error("'{}' is {}: it holds {} bytes of data where its header says {}", name,
                held < claimed ? "truncated" : "too long", with_commas(held), with_commas(claimed));
  }
  return header;
}

Images idx_images(std::string images, const std::string& images_name, std::string_view label_file,
                  const std::string& labels_name) {
  const IdxHeader header = parse_idx(images, 3, images_name);
  std::vector<int32_t> labels = labels_in(label_file, labels_name);
  if (header.shape[0] != std::ssize(labels)) {
    throw Error("'{}' has {} but '{}' has {}", images_name, counted(header.shape[0], "image"), labels_name,
                counted(std::ssize(labels), "label"));
  }
  images.erase(0, header.bytes);
  if (images.empty()) throw Error("'{}' holds no pixels", images_name);
  return {header.shape[1], header.shape[2], std::move(images), std::move(labels)};
}

void refuse_html(std::string_view content, const std::string& name) {
  const std::string start = lower(content.substr(0, 512));
  if (trim(start).starts_with("<!doctype") || trim(start).starts_with("<?xml") ||
      (!start.starts_with('\0') && start.find("<html") != std::string::npos)) {
    throw Error("'{}' is an HTML page, not data", name);
  }
}

}  // namespace bench::io
