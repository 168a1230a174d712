#include <sys/utsname.h>

#include "host.h"
#include "proc.h"

namespace bench::io {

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

std::string host_id() {
  utsname system{};
  uname(&system);
  // The secret keeps the name from being guessed. The name tells apart the clones of one image.
  const std::string secret =
      read_if_present("/etc/machine-id", read_if_present("/proc/sys/kernel/random/boot_id"));
  return sha256("bench " + secret + system.nodename).substr(0, 12);
}

bool has_nvidia_gpu(const Path& root) {
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
      visible != nullptr && (trim(visible).empty() || trim(visible).starts_with('-')))
    return false;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(root / "sys/bus/pci/devices", absent)) {
    const bool displays = read_if_present(entry.path() / "class").starts_with("0x03");
    if (displays && trim(read_if_present(entry.path() / "vendor")) == "0x10de") return true;
  }
  // A sandbox or WSL shows no bus.
  for (const auto& entry : std::filesystem::directory_iterator(root / "dev", absent)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("nvidia") && parse_integer(name.substr(6))) return true;
  }
  return is_there(root / "usr/lib/wsl/lib/nvidia-smi");
}

}  // namespace bench::io
