#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>

#include "bench/base/files.h"

namespace bench::io {

std::string sha256(std::string_view bytes) {
  std::array<unsigned char, 32> digest{};
  if (EVP_Digest(bytes.data(), bytes.size(), digest.data(), nullptr, EVP_sha256(), nullptr) != 1) {
    throw Error("OpenSSL could not compute a SHA-256 hash; check its installation", Exit::failed);
  }
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace bench::io
