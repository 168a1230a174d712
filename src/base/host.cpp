#include "host.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <set>

#include "bench/base/text.h"
#include "environment.h"

namespace bench::io {
namespace {

/// What follows `key` and a colon or blanks on a line of the file.
std::string value_in(const Path& file, const std::string& key) {
  for (const std::string& line : split(read_if_present(file), '\n')) {
    const size_t value = line.find_first_not_of(" \t:", key.size());
    if (line.starts_with(key) && value > key.size() && value != std::string::npos) return line.substr(value);
  }
  return "";
}

/// For a line that counts in kB.
int64_t bytes_in(const Path& file, const std::string& key) {
  return 1024 * parse_integer(split(value_in(file, key), ' ')[0]).value_or(0);
}

/// The folders of the process's cgroup for that controller, and its ancestors, in version 1 or 2.
std::vector<Path> cgroups(const char* controller, const Path& root) {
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

cpu_set_t first_affinity;

void note_affinity() { sched_getaffinity(0, sizeof first_affinity, &first_affinity); }

// GNU OpenMP binds the main thread as it is loaded, and only this section runs before libraries'
// constructors.
[[gnu::used, gnu::section(".preinit_array")]] void (*const kNoteAffinity)() = note_affinity;

std::vector<int> allowed_cpus() {
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &first_affinity)) cpus.push_back(cpu);
  }
  return cpus;
}

/// Rounding a quota up would be throttled.
int64_t within_quota(int64_t cores, const Path& root) {
  const double allowed = std::min(static_cast<double>(cores), quota_cores(root).value_or(INFINITY));
  return std::max<int64_t>(1, static_cast<int64_t>(allowed));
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

std::optional<double> quota_cores(const Path& root) {
  std::optional<double> tightest;
  for (const Path& folder : cgroups("cpu", root)) {
    const auto text = [&](const char* name) { return trim(read_if_present(folder / name)); };
    std::vector<std::string> pair = split(text("cpu.max"), ' ');
    if (pair.size() != 2) pair = {text("cpu.cfs_quota_us"), text("cpu.cfs_period_us")};
    const double quota = parse_real(pair[0]).value_or(0);
    const double period = parse_real(pair[1]).value_or(0);
    if (quota > 0 && period > 0) tightest = std::min(tightest.value_or(INFINITY), quota / period);
  }
  return tightest;
}

std::optional<double> binding_quota() {
  const std::optional<double> quota = quota_cores();
  return quota < static_cast<double>(CPU_COUNT(&first_affinity)) ? quota : std::nullopt;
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

CpuUsage cpu_usage(const Path& root) {
  CpuUsage usage{.cores = CPU_COUNT(&first_affinity),
                 .own_s = static_cast<double>(std::clock()) / CLOCKS_PER_SEC};
  for (const std::string& line : split(read_if_present(root / "proc/stat"), '\n')) {
    const std::vector<std::string> words = split(line, ' ');
    const auto core = line.starts_with("cpu") ? parse_integer(words[0].substr(3)) : std::nullopt;
    if (!core || words.size() < 9 || !CPU_ISSET(*core, &first_affinity)) continue;
    const auto seconds = [&](size_t column) {
      return parse_real(words[column]).value_or(0) / static_cast<double>(sysconf(_SC_CLK_TCK));
    };
    usage.stolen_s += seconds(8);
    usage.busy_s += seconds(1) + seconds(2) + seconds(3) + seconds(8);  // user, nice and system too
  }
  for (const Path& folder : cgroups("cpu", root)) {
    usage.throttled_s += parse_real(value_in(folder / "cpu.stat", "throttled_usec")).value_or(0) / 1e6 +
                         parse_real(value_in(folder / "cpu.stat", "throttled_time")).value_or(0) / 1e9;
  }
  return usage;
}

std::string affinity_key() {
  std::string key = read_if_present("/proc/sys/kernel/random/boot_id");
  for (const int cpu : allowed_cpus()) key += " " + std::to_string(cpu);
  return key;
}

int64_t usable_cores() { return within_quota(CPU_COUNT(&first_affinity), "/"); }

std::vector<Core> physical_cores(const Path& root) {
  std::vector<Core> cores;
  std::set<std::string> seen;  // each as the list of its hyper-threads
  for (const int cpu : allowed_cpus()) {
    const Path folder = root / "sys/devices/system/cpu" / ("cpu" + std::to_string(cpu));
    if (!seen.insert(read_if_present(folder / "topology/thread_siblings_list", folder)).second) continue;
    cores.push_back({cpu, trim(trim(read_if_present(folder / "cache/index2/size")) + " " +
                               read_if_present(folder / "cpu_capacity"))});
  }
  return cores;
}

void bind_to(int cpu) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(cpu, &one);
  sched_setaffinity(0, sizeof one, &one);
}

void restore_affinity() { sched_setaffinity(0, sizeof first_affinity, &first_affinity); }

ThreadCount default_threads(int64_t sharers, const Path& root) {
  const int64_t cores = std::ssize(physical_cores(root));
  const int64_t allowed = within_quota(cores, root);
  ThreadCount share{std::max<int64_t>(1, allowed / sharers), allowed < cores ? "quota" : "cores"};
  for (const char* name : {"MKL_NUM_THREADS", "OMP_NUM_THREADS"}) {
    // OpenMP takes a list, with a count for each level of nesting.
    const int64_t asked = parse_integer(trim(split(variable(name), ',')[0])).value_or(0);
    if (asked > 0) return asked <= share.threads ? ThreadCount{asked, name} : share;
  }
  return share;
}

}  // namespace bench::io
