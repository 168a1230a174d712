// Reading Linux's files under /proc and /sys.
#pragma once

#include <algorithm>

#include "bench/base/files.h"
#include "bench/base/text.h"

namespace bench::io {

/// What follows `key` and a colon or blanks on a line of the file.
inline std::string value_in(const Path& file, const std::string& key) {
  for (const std::string& line : split(read_if_present(file), '\n')) {
    const size_t value = line.find_first_not_of(" \t:", key.size());
    if (line.starts_with(key) && value > key.size() && value != std::string::npos) return line.substr(value);
  }
  return "";
}

/// For a line that counts in kB.
inline int64_t bytes_in(const Path& file, const std::string& key) {
  return 1024 * parse_integer(split(value_in(file, key), ' ')[0]).value_or(0);
}

/// The folders of the process's cgroup for that controller, and its ancestors, in version 1 or 2.
inline std::vector<Path> cgroups(const char* controller, const Path& root) {
  std::vector<Path> folders;
  for (const std::string& line : split(read_if_present(root / "proc/self/cgroup"), '\n')) {
    const std::vector<std::string> parts = split(line, ':');
    if (parts.size() < 3) continue;
    const std::vector<std::string> controllers = split(parts[1], ',');
    if (!parts[1].empty() && std::ranges::count(controllers, controller) == 0) continue;
    // The kernel may list "cpuacct,cpu" for a folder that is named "cpu,cpuacct", or for one controller.
    Path folder;
    for (const std::string& name :
         {parts[1], join({controllers.rbegin(), controllers.rend()}, ","), std::string(controller)}) {
      folder = root / "sys/fs/cgroup" / name;
      if (is_folder(folder)) break;
    }
    folders.push_back(folder);
    const Path group = join({parts.begin() + 2, parts.end()}, ":");  // containerd's names hold colons
    for (const Path& level : group.relative_path()) folders.push_back(folder /= level);
  }
  return folders;
}

}  // namespace bench::io
