#include <sched.h>
#include <unistd.h>

#include <cmath>
#include <ctime>
#include <set>

#include "base/environment.h"
#include "host.h"
#include "proc.h"

namespace bench::io {
namespace {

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
