#pragma once

#include <span>

#include "bench/base/files.h"

namespace bench {

/// A file without a name. Its content does not compress, and each page of it says where it belongs. Whatever
/// fails throws std::system_error.
class ScratchFile : Uncopyable {
 public:
  explicit ScratchFile(const io::Path& folder);

  int64_t bytes() const { return bytes_; }
  /// Adds whole pages.
  void append(int64_t bytes);
  /// Has the kernel start to write it out.
  void start_flush() const;
  void flush() const;
  /// Drops its own pages, which must have been flushed, from the cache. False if they stay, as on tmpfs or
  /// ZFS.
  bool evict() const;
  /// Under FUSE, as with a mounted bucket, it may never get further than a local copy.
  bool may_be_staged() const;
  /// Reads and checks whole pages.
  void read(int64_t offset, std::span<char> buffer) const { read_from(file_.number(), offset, buffer); }
  /// The same for all of it, which it opens again where the file system can.
  void reopen_and_read(std::span<char> buffer) const;

 private:
  static void read_from(int descriptor, int64_t offset, std::span<char> buffer);

  io::Descriptor file_;
  int64_t bytes_ = 0;
};

}  // namespace bench
