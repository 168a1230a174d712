#include "token_file.h"

#include <fcntl.h>
#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "bench/base/text.h"

namespace bench::io {
namespace {

constexpr int64_t kHeadersBytes = 1 << 12;
constexpr int64_t kSampleBytes = 1 << 20;  // that tell the width of bare tokens

uint64_t number_in(std::string_view bytes, size_t index, size_t width) {
  uint64_t number = 0;
  std::memcpy(&number, &bytes[index * width], width);
  return number;
}

Error unfit(const std::string& name, const std::string& problem) {
  return Error("'{}' {}; write the tokens as little-endian integers, with NumPy's save or tofile", name,
               problem);
}

/// 256 numbers: a magic one, the version and the count. None if the file has no such header.
std::optional<TokenLayout> llmc_layout(std::string_view start, const std::string& name) {
  constexpr uint64_t kMagic = 20240520;
  constexpr uint64_t kWideMagic = 20240801;
  constexpr int64_t kHeaderBytes = 1024;
  const uint64_t magic = start.size() >= 4 ? number_in(start, 0, 4) : 0;
  if (magic != kMagic && magic != kWideMagic) return std::nullopt;
  if (start.size() < kHeaderBytes) throw unfit(name, "is cut short within llm.c's header");
  if (const uint64_t version = number_in(start, 1, 4), known = magic == kMagic ? 1 : 7; version != known)
    throw unfit(name, fmt::format("has version {} of llm.c's header, not {}", version, known));
  return TokenLayout{kHeaderBytes, magic == kMagic ? 2 : 4, static_cast<int64_t>(number_in(start, 2, 4))};
}

/// The header is a Python dict, after its length.
std::optional<TokenLayout> numpy_layout(std::string_view start, const std::string& name) {
  if (!start.starts_with("\x93NUMPY")) return std::nullopt;
  const size_t length_bytes = start.size() > 6 && start[6] == 1 ? 2 : 4;
  const size_t end =
      start.size() < 12 ? SIZE_MAX : 8 + length_bytes + number_in(start.substr(8), 0, length_bytes);
  if (end > start.size()) throw unfit(name, "is cut short within NumPy's header");
  const std::string header(start.substr(8 + length_bytes, end - 8 - length_bytes));
  TokenLayout layout{.offset = static_cast<int64_t>(end), .count = 1};
  std::string shape;
  if (!RE2::PartialMatch(header, R"('shape': *\(([\d, ]*)\))", &shape))
    throw unfit(name, "has a damaged NumPy header");
  if (!RE2::PartialMatch(header, R"('descr': *'[<|][ui]([1248])')", &layout.width))
    throw unfit(name, "is a NumPy array of something else than little-endian integers");
  if (header.find("'fortran_order': True") != std::string::npos)
    throw unfit(name, "is a NumPy array in Fortran's order");
  for (const std::string& size : split(shape, ',')) {
    if (!trim(size).empty() &&
        __builtin_mul_overflow(layout.count, parse_integer(trim(size)).value_or(0), &layout.count))
      throw unfit(name, "has a damaged NumPy header");
  }
  return layout;
}

/// Read as numbers of this width, tokens of twice the width have next to nothing in every second one.
/// Padding, which is 0 or below, tells nothing.
bool are_halves(std::string_view bytes, size_t width) {
  const uint64_t most_upper = width == 2 ? 15 : 0;  // for a million words
  const uint64_t negative = (uint64_t{1} << (8 * width)) - 1;
  std::vector<uint64_t> lowers;
  uint64_t upper = 0;
  for (size_t i = 0; i + 1 < bytes.size() / width; i += 2) {
    const uint64_t low = number_in(bytes, i, width);
    const uint64_t high = number_in(bytes, i + 1, width);
    if (high == negative || (low == 0 && high == 0)) continue;
    lowers.push_back(low);
    upper = std::max(upper, high);
  }
  const auto above = std::ranges::count_if(lowers, [&](uint64_t low) { return low > upper; });
  return upper <= most_upper && above >= 16 && 2 * above > std::ssize(lowers);
}

int opened(const Path& path) {
  if (is_stream(path))
    throw Error("'{}' is a pipe or a device, which cannot be shuffled; give a file", path.string());
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) throw file_failure("read", path, errno, "check the path", Exit::bad_input);
  return file;
}

}  // namespace

TokenLayout token_layout(std::string_view start, int64_t size, const std::string& name, int64_t bits) {
  refuse_lfs_pointer(name, start);
  if (start.starts_with("PK\x03\x04")) throw unfit(name, "is a zip or torch.save archive");
  if (start.starts_with("<!DOCTYPE") || start.starts_with("<!doctype") || start.starts_with("<html"))
    throw unfit(name, "is a web page");
  std::optional<TokenLayout> layout = llmc_layout(start, name);
  if (!layout) layout = numpy_layout(start, name);
  if (layout) {
    if (bits != 0 && bits != 8 * layout->width)
      throw Error("the header of '{}' says that its tokens have {} bits; drop --token-bits", name,
                  8 * layout->width);
    const int64_t held = (size - layout->offset) / layout->width;
    if (held != layout->count || (size - layout->offset) % layout->width != 0) {
      throw unfit(name, fmt::format("holds {} where its header says {}", counted(held, "token"),
                                    with_commas(static_cast<double>(layout->count))));
    }
  } else {
    const int64_t width = bits != 0 ? bits / 8 : are_halves(start, 4) ? 8 : are_halves(start, 2) ? 4 : 2;
    if (size % width != 0)
      throw Error("'{}' is no whole number of {}-bit tokens; copy it again, or give --token-bits", name,
                  8 * width);
    layout = {0, width, size / width, bits == 0};
  }
  if (layout->count == 0) throw unfit(name, "has no tokens");
  return *layout;
}

TokenFile::TokenFile(const Path& path, int64_t bits, int64_t sibling_bits)
    : name_(path.filename()), file_(opened(path)) {
  const int64_t size = lseek(file_.number(), 0, SEEK_END);
  const std::string start = bytes_at(0, std::min(size, kHeadersBytes));
  const bool is_bare = !llmc_layout(start, path) && !start.starts_with("\x93NUMPY");
  if (is_bare && bits == 0) bits = sibling_bits;
  layout_ = token_layout(is_bare && bits == 0 ? bytes_at(0, std::min(size, kSampleBytes)) : start, size, path,
                         bits);
}

std::string TokenFile::bytes_at(int64_t offset, int64_t size) const {
  std::string bytes(size, '\0');
  for (int64_t done = 0; done < size;) {
    const ssize_t count = pread(file_.number(), &bytes[done], size - done, offset + done);
    if (count == 0)
      throw Error(Exit::failed,
                  "'{}' was cut short during the run; let nothing write to it while bench reads it", name_);
    if (count < 0 && errno != EINTR) throw file_failure("read", name_, errno, "check its disk", Exit::failed);
    done += std::max<ssize_t>(count, 0);
  }
  return bytes;
}

void TokenFile::read(int64_t first, std::span<int64_t> to, int64_t vocabulary) const {
  const std::string bytes = bytes_at(layout_.offset + first * layout_.width, std::ssize(to) * layout_.width);
  const auto widen = [&](size_t width) {
    for (size_t i = 0; i < to.size(); ++i) to[i] = static_cast<int64_t>(number_in(bytes, i, width));
  };
  layout_.width == 2   ? widen(2)
  : layout_.width == 4 ? widen(4)
                       : widen(layout_.width);  // constants are quicker
  const auto beyond =
      std::ranges::find_if(to, [&](int64_t token) { return token < 0 || token >= vocabulary; });
  if (beyond == to.end()) return;
  throw Error(
      "'{}' has the token {} at position {} (counted from 0), beyond the vocabulary of {}; raise "
      "--vocab_size, {}"
      "or make the file with this model's tokenizer",
      name_, *beyond, first + (beyond - to.begin()), vocabulary,
      layout_.inferred ? fmt::format("give --token-bits if they are not of {}, ", 8 * layout_.width) : "");
}

int64_t TokenFile::scan(int64_t tokens, int64_t vocabulary) const {
  constexpr int64_t kBlock = 1 << 18;
  std::vector<int64_t> block;
  int64_t largest = 0;
  tokens = std::min(tokens, layout_.count);
  for (int64_t first = 0; first < tokens; first += kBlock) {
    block.resize(std::min(kBlock, tokens - first));
    read(first, block, vocabulary);
    largest = std::max(largest, *std::ranges::max_element(block));
  }
  return largest + 1;
}

std::string TokenFile::hashes(int64_t parts) const {
  constexpr int64_t kPartBytes = 1 << 16;
  const int64_t size = layout_.count * layout_.width;
  std::string all = std::to_string(layout_.count);
  for (int64_t at = 0; at < size; at += std::max(kPartBytes, size / parts))
    all += sha256(bytes_at(layout_.offset + at, std::min(kPartBytes, size - at)));
  return all;
}

}  // namespace bench::io
