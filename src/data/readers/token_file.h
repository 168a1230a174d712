// Files of token ids: bare, after llm.c's header, or NumPy's.
#pragma once

#include <span>

#include "bench/base/files.h"

namespace bench::io {

struct TokenLayout {
  int64_t offset = 0;  // of the first token
  int64_t width = 2;   // of each, in bytes; they are little-endian
  int64_t count = 0;
  bool inferred = false;  // the width is from their values
};

/// From the `start` of a file of `size` bytes. `bits` is as in Paths. Throws Error.
TokenLayout token_layout(std::string_view start, int64_t size, const std::string& name, int64_t bits = 0);

/// It is read where it is wanted, so its size costs no memory. All of these throw Error.
class TokenFile {
 public:
  /// Bare tokens have `bits`, or else `sibling_bits` if that is not 0.
  TokenFile(const Path& path, int64_t bits, int64_t sibling_bits = 0);

  const TokenLayout& layout() const { return layout_; }
  /// Callable from any thread. A token beyond the vocabulary is refused.
  void read(int64_t first, std::span<int64_t> to, int64_t vocabulary) const;
  /// Checks the first tokens, and gives the least vocabulary that holds them.
  int64_t scan(int64_t tokens, int64_t vocabulary) const;
  /// Of all of a small file, and of so many parts of a large one.
  std::string hashes(int64_t parts) const;

 private:
  std::string bytes_at(int64_t offset, int64_t size) const;

  std::string name_;
  Descriptor file_;
  TokenLayout layout_;
};

}  // namespace bench::io
