// What bench finds out about a machine apart from training on it.
#pragma once

#include "bench/results/result.h"

namespace bench {

/// A GPU, as far as planning needs to know it.
struct Gpu {
  std::string name;
  int64_t memory_bytes = 0;
  int64_t capability = 0;         // 90 for compute capability 9.0
  std::string problem;            // why it cannot be used; empty if it can
  std::optional<std::string> id;  // as in Machine
};

struct GpuList {
  std::vector<Gpu> gpus;
  std::string problem;  // why there are none
  std::optional<std::string> driver;
  std::optional<std::string> cuda;
  std::optional<std::string> cudnn;
  bool present = false;  // the machine has one that was not hidden on purpose, even if none is listed
};

struct PcieLink {
  int64_t generation = 0;
  int64_t width = 0;

  /// One way, after the line code and before the packets' headers.
  double bytes_per_s() const;
};

struct MemoryErrors {
  int64_t corrected = 0;  // these two since the driver or the machine started
  int64_t uncorrected = 0;
  std::optional<int64_t> lifetime_uncorrected;
};

/// Rows of a GPU's memory that spare ones have replaced, by the kind of error.
struct RemappedRows {
  int64_t corrected = 0;
  int64_t uncorrected = 0;
  bool pending = false;
  bool failed = false;
};

/// How one GPU reaches another.
struct GpuPath {
  std::string to;         // cuda:N
  int64_t nvlinks = 0;    // straight to it, or through NVSwitches
  bool switched = false;  // the latter, so they serve every other GPU too
  std::string route;      // of PCIe: through a switch, through the CPU or across sockets; empty if not known
  std::string peer_access;  // on, off (by a setting) or unsupported; empty if not known
};

/// What a GPU's driver says of it. Whatever could not be read is absent.
struct GpuCondition {
  std::optional<MemoryErrors> errors;
  std::optional<RemappedRows> rows;
  Reading power_limit_w;
  Reading default_power_limit_w;
  std::optional<bool> mig;  // now, or after the next reset
  std::optional<PcieLink> link;
  std::optional<PcieLink> max_link;
  std::optional<int64_t> nvlinks;  // that are up
};

struct MatrixRate {
  Precision precision = Precision::none;
  double flops_per_s = 0;
};

struct Ceilings {
  std::string device;
  Machine machine;
  int64_t threads = 0;
  std::vector<MatrixRate> matrix;
  double memory_bytes_per_s = 0;
  Reading transfer_bytes_per_s;
  double launch_s = 0;
  std::vector<Note> notes;  // why they may be too low
};

/// An all-reduce's bus bandwidth, as nccl-tests defines it: the size over the time, times 2 (n - 1) / n for n
/// ranks. That is what each link of a ring carries.
struct BusRate {
  int64_t bytes = 0;
  double bytes_per_s = 0;
};

/// Summing float32 values over ranks.
struct AllReduce {
  std::string library;  // MPI or NCCL
  int64_t ranks = 0;
  double latency_s = 0;    // for one value
  double bytes_per_s = 0;  // a large buffer's size over its time
  std::vector<BusRate> by_size;
  Reading link_bytes_per_s;  // what the slowest link on the way is rated at, where that was looked up

  /// Of any size.
  double best_bus_bytes_per_s() const;
};

struct DeviceReport {
  GpuList cuda;
  std::vector<Ceilings> devices;
  std::vector<AllReduce> all_reduce;
};

}  // namespace bench
