#include <sys/utsname.h>

#include <algorithm>
#include <numeric>

#include "host.h"
#include "proc.h"

namespace bench::io {
namespace {

std::vector<Path> entries_of(const Path& folder) {
  std::error_code absent;
  return {std::filesystem::directory_iterator(folder, absent), {}};
}

/// A display controller of that vendor's, or an accelerator, as an MI300 is.
bool has_card(const Path& root, const char* vendor) {
  return std::ranges::any_of(entries_of(root / "sys/bus/pci/devices"), [&](const Path& device) {
    const std::string kind = read_if_present(device / "class");
    return (kind.starts_with("0x03") || kind.starts_with("0x12")) &&
           trim(read_if_present(device / "vendor")) == vendor;
  });
}

double first_number_in(const Path& path) {
  return parse_real(split(trim(read_if_present(path)), ' ')[0]).value_or(0);
}

}  // namespace

std::string cpu_name() {
  std::string name = value_in("/proc/cpuinfo", "model name");
  utsname system{};
  return name.empty() && uname(&system) == 0 ? system.machine : name;
}

std::vector<std::string> cpu_features() {
  return split(value_in("/proc/cpuinfo", "flags") + value_in("/proc/cpuinfo", "Features"), ' ');
}

std::string os_name() {
  utsname system{};
  uname(&system);
  return std::string(system.sysname) + " " + split(system.release, '-')[0] + " " + system.machine;
}

std::string host_name() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

std::string host_id() {
  // The secret keeps the name from being guessed. The name tells apart the clones of one image.
  const std::string secret =
      read_if_present("/etc/machine-id", read_if_present("/proc/sys/kernel/random/boot_id"));
  return sha256("bench " + secret + host_name()).substr(0, 12);
}

bool has_nvidia_gpu(const Path& root) {
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
      visible != nullptr && (trim(visible).empty() || trim(visible).starts_with('-')))
    return false;
  if (has_card(root, "0x10de")) return true;
  // A sandbox or WSL shows no bus.
  for (const Path& entry : entries_of(root / "dev")) {
    const std::string name = entry.filename();
    if (name.starts_with("nvidia") && parse_integer(name.substr(6))) return true;
  }
  return is_there(root / "usr/lib/wsl/lib/nvidia-smi");
}

bool has_amd_gpu(const Path& root) { return has_card(root, "0x1002") || is_there(root / "dev/kfd"); }

std::optional<double> port_bytes_per_s(int64_t users, const Path& root) {
  std::vector<double> bits_per_s;
  for (const Path& adapter : entries_of(root / "sys/class/infiniband")) {
    for (const Path& port : entries_of(adapter / "ports")) {
      if (read_if_present(port / "state").find("ACTIVE") != std::string::npos)
        bits_per_s.push_back(1e9 * first_number_in(port / "rate"));
    }
  }
  if (bits_per_s.empty()) {
    users = 1;
    for (const Path& port : entries_of(root / "sys/class/net")) {
      // A virtual port's speed is made up.
      if (is_there(port / "device")) bits_per_s.push_back(1e6 * first_number_in(port / "speed"));
    }
  }
  std::ranges::sort(bits_per_s, std::greater());
  bits_per_s.resize(std::min<size_t>(bits_per_s.size(), users));
  const double total = std::accumulate(bits_per_s.begin(), bits_per_s.end(), 0.0) / 8;
  return total > 0 ? std::optional(total) : std::nullopt;
}

}  // namespace bench::io
