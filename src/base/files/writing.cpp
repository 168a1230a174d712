// Writing files so that none is ever lost or half written.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <random>

#include "bench/base/files.h"
#include "bench/base/text.h"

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

/// A hidden file for the holder of the lock on `owner`.
Path own_file(const Path& folder, const Path& owner, const char* ending) {
  return folder / fmt::format(".bench-{}.{}", sha256(owner.filename().string()).substr(0, 8), ending);
}

using Fill = std::function<void(const Write&)>;

/// Throws std::system_error unless a system call `worked`.
void check(bool worked) {
  if (!worked) throw std::system_error(errno, std::generic_category());
}

void write_to(const Descriptor& file, const Fill& fill) {
  check(file.number() >= 0);
  fill([&](std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t written = write(file.number(), bytes.data(), bytes.size());
      check(written >= 0 || errno == EINTR);
      bytes.remove_prefix(std::max<ssize_t>(written, 0));
    }
  });
}

int create(const Path& path, mode_t mode) {
  return open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
}

/// Some file systems have no permissions to set. False if it could not be given that owner.
bool take_rights(const Descriptor& file, const Path& from, const struct stat& old) {
  constexpr const char* kAccessList = "system.posix_acl_access";
  struct stat own = {};
  fstat(file.number(), &own);
  if ((own.st_uid != old.st_uid || own.st_gid != old.st_gid) &&
      fchown(file.number(), old.st_uid, old.st_gid) != 0)
    return false;
  std::array<char, 4096> list{};
  if (const ssize_t size = getxattr(from.c_str(), kAccessList, list.data(), list.size()); size > 0) {
    fsetxattr(file.number(), kAccessList, list.data(), size, 0);
  } else {
    fremovexattr(file.number(), kAccessList);  // the folder's default may be wider
  }
  fchmod(file.number(), old.st_mode);
  return true;
}

/// The draft has the rights of `like` before it has any content.
void write_draft(const Path& draft, const Path& like, const Fill& fill, Exit status) {
  struct stat old = {};
  const bool has_model = stat(like.c_str(), &old) == 0;
  const Descriptor file(create(draft, has_model ? 0600 : 0666));
  check(file.number() >= 0);
  if (has_model && !take_rights(file, like, old)) {
    throw Error(
        status,
        "'{}' has another owner or group, which replacing it would change; choose another name, or delete it",
        like.string());
  }
  write_to(file, fill);
  check(fdatasync(file.number()) == 0 || errno == EINVAL);
}

/// `target` is the file that `path` stands for.
void replace(const Path& path, const Path& target, const Path& draft, const Path& like,
             const Fill& fill) try {
  if (const auto descriptor = descriptor_named(destination(path)))
    return write_to(Descriptor(dup(*descriptor)), fill);  // opened anew, it would lose its position
  if (is_stream(path)) return write_to(Descriptor(open(path.c_str(), O_WRONLY | O_CLOEXEC)), fill);
  const ScopeExit remove([&] { unlink(draft.c_str()); });
  write_draft(draft, is_there(target) ? target : like, fill, Exit::failed);
  check(rename(draft.c_str(), target.c_str()) == 0);
} catch (const std::system_error& error) {
  throw cannot_write(path, error.code().value(), Exit::failed);
}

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
    const ScopeExit remove([&] { unlink(trial.c_str()); });
    try {
      write_draft(trial, path, [](const Write& write) { write("\n"); }, Exit::bad_input);
    } catch (const std::system_error& failure) {
      error = failure.code().value();
    }
  }
  if (error != 0) throw cannot_write(path, error, Exit::bad_input);
}

void replace_file(const Path& path, std::string_view content, const Path& like) {
  const Path target = destination(path);
  replace(path, target, sibling(target), like, [&](const Write& write) { write(content); });
}

void stream_file(const Path& path, const Fill& fill, const Path& like) {
  remove_draft(path, like);
  replace(path, path, own_file(path.parent_path(), like, "part"), like, fill);
}

void remove_draft(const Path& path, const Path& like) {
  unlink(own_file(path.parent_path(), like, "part").c_str());
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

WriteLock::WriteLock(const Path& path) {
  if (is_stream(path)) return;
  const Path target = identity(destination(path));
  path_ = own_file(target.parent_path(), target, "lock");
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
  if (const Descriptor file(create(path_, 0600)); file.number() < 0) {
    throw Error(Exit::failed, "cannot write '{}': {}; set TMPDIR to another folder", path_.string(),
                std::strerror(errno));
  }
}

TemporaryFile::~TemporaryFile() { unlink(path_.c_str()); }

}  // namespace bench::io
