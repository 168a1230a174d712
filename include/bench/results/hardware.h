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

struct MatrixRate {
  std::string precision;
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

/// Summing float32 values over the ranks of one machine.
struct AllReduce {
  std::string library;  // MPI or NCCL
  int64_t ranks = 0;
  double latency_s = 0;    // for one value
  double bytes_per_s = 0;  // a large buffer's size over its time
};

struct DeviceReport {
  GpuList cuda;
  std::vector<Ceilings> devices;
  std::vector<AllReduce> all_reduce;
};

}  // namespace bench
