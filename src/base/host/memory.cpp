#include <sys/resource.h>
#include <unistd.h>

#include "host.h"
#include "proc.h"

namespace bench::io {

int64_t memory_bytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

int64_t peak_resident_bytes() {
  // getrusage would count what the parent held before exec.
  return bytes_in("/proc/self/status", "VmHWM");
}

int64_t available_bytes(const Path& root) {
  int64_t available = bytes_in(root / "proc/meminfo", "MemAvailable");
  if (available == 0) available = memory_bytes();
  for (const Path& folder : cgroups("memory", root)) {
    const auto number = [&](const char* name) { return parse_integer(trim(read_if_present(folder / name))); };
    const bool old = number("memory.limit_in_bytes").has_value();
    int64_t held = number(old ? "memory.usage_in_bytes" : "memory.current").value_or(0);
    for (const std::string cache : {"active_file", "inactive_file"})  // the kernel drops these when it must
      held -= parse_integer(value_in(folder / "memory.stat", (old ? "total_" : "") + cache)).value_or(0);
    for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
      if (const auto limit = number(name))
        available = std::min(available, *limit - std::max<int64_t>(held, 0));
    }
  }
  for (const auto& [resource, used] : {std::pair(RLIMIT_DATA, "VmData"), {RLIMIT_AS, "VmSize"}}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    if (limit.rlim_cur != RLIM_INFINITY)
      available =
          std::min(available, static_cast<int64_t>(limit.rlim_cur) - bytes_in("/proc/self/status", used));
  }
  return std::max<int64_t>(available, 0);
}

// Linux has no limit on resident memory, but one on private writable memory, of which some is never touched.
void limit_resident_bytes(int64_t bytes) {
  const auto lower = [](auto resource, rlim_t most) {
    rlimit limit{};
    getrlimit(resource, &limit);
    // A limit that the user has set needs room to spare as well.
    if (limit.rlim_cur != RLIM_INFINITY) limit.rlim_cur -= limit.rlim_cur / 7;
    limit.rlim_cur = std::min(limit.rlim_cur, most);
    setrlimit(resource, &limit);
  };
  const int64_t more = std::max<int64_t>(0, bytes - bytes_in("/proc/self/status", "VmRSS"));
  lower(RLIMIT_DATA, bytes_in("/proc/self/status", "VmData") + more);
  lower(RLIMIT_AS, RLIM_INFINITY);
}

std::optional<EccCounts> memory_errors(const Path& root) {
  std::optional<EccCounts> errors;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(root / "sys/devices/system/edac/mc", absent)) {
    const Path& controller = entry.path();
    const auto corrected = parse_integer(trim(read_if_present(controller / "ce_count")));
    const auto uncorrected = parse_integer(trim(read_if_present(controller / "ue_count")));
    if (!corrected || !uncorrected) continue;
    if (!errors) errors.emplace();
    errors->corrected += *corrected;
    errors->uncorrected += *uncorrected;
  }
  return errors;
}

}  // namespace bench::io
