#pragma once

#include <functional>

#include "base/host/host.h"
#include "bench/base/flag.h"
#include "executor.h"

namespace bench {

/// What planning needs to know of the machine.
struct Host {
  std::function<io::ThreadCount(int64_t ranks)> threads;  // of each rank, by default
  std::vector<std::string> cpu_features;
  std::function<const GpuList&()> gpus;  // called only if a GPU is wanted
  std::optional<int64_t> launched_ranks;
  int64_t available_bytes = INT64_MAX;
};

Host this_host(Executor& executor);

struct Placement {
  DeviceId device;  // the CPU, or one GPU
  std::optional<Gpu> gpu;
  std::vector<Note> notes;
  std::vector<DeviceId> gpus;  // that ranks may take, from `device` on
  bool all_wanted = false;     // they were named, so there is a rank for each by default
};

inline const std::vector<std::string> kDeviceWords = {"cpu", "cuda", "auto"};
inline const std::vector<std::string> kEngines = {"eager", "tuned"};

/// Resolves one value of --device. "cuda" falls back to the CPU only on a machine without an NVIDIA GPU.
Placement place(const Flag& device, const Host& host);
/// On that one of the GPUs that the host lists.
Placement place_on(const DeviceId& gpu, const Host& host);

std::string why_no_gpu(const GpuList& found);

}  // namespace bench
