// Writing files so that none is ever lost or half written.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <random>

#include "bench/core/text.h"
#include "bench/io/files.h"

namespace bench::io {
namespace {

namespace fs = std::filesystem;

Error cannot_write(const Path& path, int error, Exit status) {
  return file_failure("write", path, error, "choose another place", status);
}

/// The descriptor that a name such as /dev/fd/1 stands for.
std::optional<int> descriptor_named(const Path& path) {
  if (!path.has_parent_path() || identity(path.parent_path()) != identity("/proc/self/fd"))
    return std::nullopt;
  return parse_integer(path.filename().string());
}

/// Where the content goes: a link is written through.
Path destination(const Path& path) {
  std::error_code error;
  Path target = path;
  for (int hops = 0; hops < 40 && !descriptor_named(target) && fs::is_symlink(target, error); ++hops) {
    target = target.parent_path() / fs::read_symlink(target, error);
  }
  return target;
}

Path sibling(const Path& path) {
  return path.parent_path() / fmt::format(".bench-{:08x}.tmp", std::random_device()());
}

/// Returns errno, or 0.
int write_and_close(int file, std::string_view content, bool durable) {
  if (file < 0) return errno;
  int error = 0;
  while (!content.empty() && error == 0) {
    const ssize_t written = write(file, content.data(), content.size());
    if (written >= 0) {
      content.remove_prefix(written);
    } else if (errno != EINTR) {
      error = errno;
    }
  }
  if (error == 0 && durable && fdatasync(file) != 0 && errno != EINVAL) error = errno;
  if (close(file) != 0 && error == 0) error = errno;
  return error;
}

int create(const Path& path) { return open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666); }

}  // namespace

bool is_stream(const Path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored) || descriptor_named(destination(path));
}

void check_writable(const Path& path) {
  if (path == "-") throw Error("only --json can write to stdout as '-'; give a file's name");
  int error = 0;
  if (is_folder(path) || !path.has_filename()) {
    error = path.empty() ? ENOENT : EISDIR;
  } else if (const auto descriptor = descriptor_named(destination(path))) {
    const int mode = fcntl(*descriptor, F_GETFL);
    if (mode < 0 || (mode & O_ACCMODE) == O_RDONLY) error = EBADF;
  } else if (access(path.c_str(), W_OK) != 0 && errno != ENOENT) {
    error = errno;
  } else if (!is_stream(path)) {
    const Path trial = sibling(destination(path));
    error = write_and_close(create(trial), "\n", false);
    unlink(trial.c_str());
  }
  if (error != 0) throw cannot_write(path, error, Exit::bad_input);
}

void replace_file(const Path& path, std::string_view content) {
  int error = 0;
  if (const auto descriptor = descriptor_named(destination(path))) {
    error = write_and_close(dup(*descriptor), content, false);  // opened anew, it would lose its position
  } else if (is_stream(path)) {
    error = write_and_close(open(path.c_str(), O_WRONLY | O_CLOEXEC), content, false);
  } else {
    const Path target = destination(path);
    const Path temporary = sibling(target);
    error = write_and_close(create(temporary), content, true);
    if (struct stat old = {}; stat(target.c_str(), &old) == 0) chmod(temporary.c_str(), old.st_mode);
    if (error == 0 && rename(temporary.c_str(), target.c_str()) != 0) error = errno;
    if (error != 0) unlink(temporary.c_str());
  }
  if (error != 0) throw cannot_write(path, error, Exit::failed);
}

WriteLock::WriteLock(const Path& path) {
  if (is_stream(path)) return;
  const Path target = identity(destination(path));
  path_ =
      target.parent_path() / fmt::format(".bench-{}.lock", sha256(target.filename().string()).substr(0, 8));
  // Until the file that is locked is still the one of that name: its last holder removes it.
  for (struct stat held = {}; held.st_nlink == 0;) {
    close(file_);
    file_ = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (file_ < 0 || flock(file_, LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK) return;
      close(file_);
      throw Error("another bench is writing '{}'; wait for it, or choose another name", path.string());
    }
    if (fstat(file_, &held) != 0) return;
  }
}

WriteLock::~WriteLock() {
  if (file_ < 0) return;
  unlink(path_.c_str());
  close(file_);
}

TemporaryFile::TemporaryFile() : path_(sibling(fs::temp_directory_path() / "")) {
  if (const int error = write_and_close(create(path_), "", false)) {
    throw Error(Exit::failed, "cannot write '{}': {}; set TMPDIR to another folder", path_.string(),
                std::strerror(error));
  }
}

TemporaryFile::~TemporaryFile() { unlink(path_.c_str()); }

}  // namespace bench::io
