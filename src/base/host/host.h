// What Linux says about this machine and this process.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/base/files.h"

namespace bench::io {

std::string cpu_name();
/// The instruction-set extensions, under the names in /proc/cpuinfo.
std::vector<std::string> cpu_features();
std::string os_name();
std::string host_name();
/// A hash of the host's name and its secret id. Each container has its own.
std::string host_id();

/// With or without a driver, unless CUDA_VISIBLE_DEVICES hides them all.
bool has_nvidia_gpu(const Path& root = "/");
/// A Radeon or an Instinct.
bool has_amd_gpu(const Path& root = "/");
/// What the network ports that `users` processes could use are rated at, one way: that many of the InfiniBand
/// ports, or else the fastest Ethernet one. None where no port tells, as in most virtual machines.
std::optional<double> port_bytes_per_s(int64_t users, const Path& root = "/");
int64_t memory_bytes();
int64_t peak_resident_bytes();
/// What processes can still take without swapping, within the machine and this process's cgroups.
int64_t available_bytes(const Path& root = "/");
/// From now on, allocating fails where the process would hold more than this.
void limit_resident_bytes(int64_t bytes);

/// The CPU time that the process's cgroups allow, in cores. `root` is "/" except in tests.
std::optional<double> quota_cores(const Path& root = "/");

/// That quota, if it is less than the CPUs that the process may run on.
std::optional<double> binding_quota();

struct EccCounts {
  int64_t corrected = 0;
  int64_t uncorrected = 0;
};
/// As the kernel's EDAC drivers count them. None without one, as in most virtual machines.
std::optional<EccCounts> memory_errors(const Path& root = "/");

/// Running totals, of which differences mean something.
struct CpuUsage {
  int64_t cores = 0;       // that the process may run on
  double busy_s = 0;       // of those cores, with what the hypervisor took
  double own_s = 0;        // this process's part of that
  double throttled_s = 0;  // by the cgroup quota
  double stolen_s = 0;     // the hypervisor's part of busy_s

  CpuUsage since(const CpuUsage& start) const {
    return {cores, busy_s - start.busy_s, own_s - start.own_s, throttled_s - start.throttled_s,
            stolen_s - start.stolen_s};
  }
};

CpuUsage cpu_usage(const Path& root = "/");

/// The same for all processes on this machine that may run on the same cores, and for no others.
std::string affinity_key();

/// The CPUs that affinity and the cgroup quota allow, hyper-threads included.
int64_t usable_cores();

struct Core {
  int cpu;           // its first hyper-thread that the process may run on
  std::string kind;  // tells a hybrid CPU's large cores from its small ones
};
std::vector<Core> physical_cores(const Path& root = "/");

/// Keeps the calling thread on that CPU.
void bind_to(int cpu);

/// Lets the calling thread run on all the CPUs that the process started with. Under OMP_PROC_BIND, OpenMP
/// binds the main thread to one of them, which a child process would inherit.
void restore_affinity();

/// How many compute threads a rank has when no flag says.
struct ThreadCount {
  int64_t threads = 1;
  std::string source;  // cores, quota, OMP_NUM_THREADS or MKL_NUM_THREADS

  bool operator==(const ThreadCount&) const = default;
};

/// As in PyTorch, it is what MKL_NUM_THREADS or else OMP_NUM_THREADS asks for, but at most one for each
/// physical core. `sharers` ranks divide those cores, and the cgroup quota, among them.
ThreadCount default_threads(int64_t sharers = 1, const Path& root = "/");

}  // namespace bench::io
