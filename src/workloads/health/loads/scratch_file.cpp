#include "scratch_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <system_error>

#include "base/random.h"

namespace bench {
namespace {

constexpr int64_t kPageBytes = 4096;
constexpr int64_t kWriteBytes = 4 << 20;

int64_t checked(int64_t result, const char* action) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), action);
  return result;
}

int open_unnamed(const io::Path& folder) {
  const int file = open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  if (file >= 0 || errno != EOPNOTSUPP) return static_cast<int>(checked(file, "creating a file"));
  // On NFS and the like, a file has a name for a moment.
  std::string name = folder / ".bench-XXXXXX";
  const auto named = static_cast<int>(checked(mkostemp(name.data(), O_CLOEXEC), "creating a file"));
  unlink(name.c_str());
  return named;
}

int64_t file_system_of(int descriptor) {
  struct statfs system = {};
  return fstatfs(descriptor, &system) == 0 ? system.f_type : 0;
}

/// Calls `move` with the bytes done so far, until all are.
void move_all(int64_t bytes, const char* action, const std::function<ssize_t(int64_t done)>& move) {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = move(done);
    if (count == 0) throw std::system_error(std::make_error_code(std::errc::io_error), action);
    if (count > 0 || errno != EINTR) done += checked(count, action);
  }
}

}  // namespace

ScratchFile::ScratchFile(const io::Path& folder) : file_(open_unnamed(folder)) {}

void ScratchFile::append(int64_t bytes) {
  static std::vector<uint64_t> words = [] {
    std::vector<uint64_t> noise(kWriteBytes / 8);
    std::ranges::generate(noise, [random = Random(0, 0)]() mutable { return random.bits(); });
    return noise;
  }();
  for (const int64_t end = bytes_ + bytes; bytes_ < end;) {
    const int64_t count = std::min(kWriteBytes, end - bytes_);
    for (int64_t page = 0; page < count; page += kPageBytes) {
      words[page / 8] = bytes_ + page;
      words[page / 8 + 1] = file_.number();  // so that no two files share a page either
    }
    move_all(count, "writing", [&](int64_t done) {
      return pwrite(file_.number(), reinterpret_cast<const char*>(words.data()) + done, count - done,
                    bytes_ + done);
    });
    bytes_ += count;
  }
}

void ScratchFile::start_flush() const { sync_file_range(file_.number(), 0, 0, SYNC_FILE_RANGE_WRITE); }

void ScratchFile::flush() const { checked(fsync(file_.number()), "fsync"); }

bool ScratchFile::evict() const {
  constexpr int64_t kZfs = 0x2fc12fc1;  // whose own cache the kernel does not see
  posix_fadvise(file_.number(), 0, 0, POSIX_FADV_DONTNEED);
  if (file_system_of(file_.number()) == kZfs || may_be_staged()) return false;
  void* mapping = mmap(nullptr, bytes_, PROT_READ, MAP_SHARED, file_.number(), 0);
  if (mapping == MAP_FAILED) return errno == ENODEV;  // a file system that bypasses the cache
  const ScopeExit unmap([&] { munmap(mapping, bytes_); });
  std::vector<unsigned char> pages((bytes_ + getpagesize() - 1) / getpagesize());
  return mincore(mapping, bytes_, pages.data()) == 0 && std::ranges::count_if(pages, [](unsigned char page) {
                                                          return (page & 1U) != 0;
                                                        }) <= std::ssize(pages) / 20;
}

bool ScratchFile::may_be_staged() const {
  constexpr int64_t kFuse = 0x65735546;
  return file_system_of(file_.number()) == kFuse;
}

void ScratchFile::reopen_and_read(std::span<char> buffer) const {
  const io::Descriptor again(
      open(fmt::format("/proc/self/fd/{}", file_.number()).c_str(), O_RDONLY | O_CLOEXEC));
  read_from(again.number() >= 0 ? again.number() : file_.number(), 0, buffer.first(bytes_));
}

void ScratchFile::read_from(int descriptor, int64_t offset, std::span<char> buffer) {
  move_all(std::ssize(buffer), "reading", [&](int64_t done) {
    return pread(descriptor, &buffer[done], buffer.size() - done, offset + done);
  });
  for (int64_t page = 0; page < std::ssize(buffer); page += kPageBytes) {
    const int64_t place = offset + page;
    if (std::memcmp(&buffer[page], &place, sizeof place) != 0)
      throw std::system_error(std::make_error_code(std::errc::io_error), "a page came back changed");
  }
}

}  // namespace bench
