// Which GPUs there are, and what they say of themselves.
#include <cuda.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <utility>

#include "dry_gpu.h"

namespace bench::dry {
namespace {

constexpr int kCudaVersion = CUDART_VERSION;

int setting(const char* name, int usual) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoi(text) : usual;
}

Hardware from_settings() {
  struct Card {
    int capability, gibibytes, processors, processor_threads, shared_kibibytes;
  };
  // A T4, an A100, an RTX 3090, an RTX 4090, an H100, a B200 and an RTX 5090.
  constexpr std::array<Card, 7> kCards = {{{75, 15, 40, 1024, 64},
                                           {80, 40, 108, 2048, 163},
                                           {86, 24, 82, 1536, 99},
                                           {89, 24, 128, 1536, 99},
                                           {90, 80, 132, 2048, 227},
                                           {100, 180, 148, 2048, 227},
                                           {120, 32, 170, 1536, 99}}};
  const auto* card = std::ranges::find(kCards, setting("DRY_CC", 90), &Card::capability);
  if (card == kCards.end()) {
    std::fputs("the dry GPU has no such DRY_CC; give 75, 80, 86, 89, 90, 100 or 120\n", stderr);
    std::_Exit(2);
  }
  const char* name = std::getenv("DRY_NAME");
  return {.name = name != nullptr ? name : "Dry GPU",
          .count = setting("DRY_GPUS", 1),
          .capability = card->capability,
          .memory_bytes = static_cast<size_t>(setting("DRY_GB", card->gibibytes)) << 30U,
          .processors = card->processors,
          .processor_threads = card->processor_threads,
          .shared_bytes = card->shared_kibibytes << 10,
          .replay_ms = setting("DRY_REPLAY_MS", 0)};
}

cudaDeviceProp properties() {
  const Hardware& gpu = hardware();
  cudaDeviceProp all{};
  gpu.name.copy(all.name, sizeof all.name - 1);
  all.major = gpu.capability / 10;
  all.minor = gpu.capability % 10;
  all.totalGlobalMem = gpu.memory_bytes;
  all.l2CacheSize = 40 << 20;
  all.unifiedAddressing = 1;
  all.warpSize = 32;
  all.multiProcessorCount = gpu.processors;
  all.maxThreadsPerMultiProcessor = gpu.processor_threads;
  all.maxBlocksPerMultiProcessor = gpu.processor_threads / 64;
  all.maxThreadsPerBlock = 1024;
  std::ranges::copy(std::array{1024, 1024, 64}, all.maxThreadsDim);
  std::ranges::copy(std::array{INT32_MAX, 65535, 65535}, all.maxGridSize);
  all.regsPerBlock = all.regsPerMultiprocessor = 65536;
  all.sharedMemPerBlock = 48 << 10;
  all.sharedMemPerBlockOptin = gpu.shared_bytes;
  all.sharedMemPerMultiprocessor = gpu.shared_bytes + 1024;
  return all;
}

/// The runtime and the driver number these alike.
int attribute(int which) {
  const cudaDeviceProp all = properties();
  const std::initializer_list<std::pair<int, int64_t>> known = {
      {cudaDevAttrComputeCapabilityMajor, all.major},
      {cudaDevAttrComputeCapabilityMinor, all.minor},
      {cudaDevAttrMultiProcessorCount, all.multiProcessorCount},
      {cudaDevAttrMaxThreadsPerMultiProcessor, all.maxThreadsPerMultiProcessor},
      {cudaDevAttrMaxSharedMemoryPerBlock, all.sharedMemPerBlock},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, all.sharedMemPerBlockOptin},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, all.sharedMemPerMultiprocessor},
      {cudaDevAttrMaxRegistersPerBlock, all.regsPerBlock},
      {cudaDevAttrMaxGridDimX, all.maxGridSize[0]},
      {cudaDevAttrWarpSize, all.warpSize}};
  const auto* found = std::ranges::find(known, which, &std::pair<int, int64_t>::first);
  return found != known.end() ? static_cast<int>(found->second) : all.maxThreadsPerBlock;
}

template <class Value>
cudaError_t answer(Value* place, Value value) {
  *place = value;
  return cudaSuccess;
}

}  // namespace

const Hardware& hardware() {
  static const auto* const gpu = new Hardware(from_settings());
  return *gpu;
}

int& current_device() {
  thread_local int device = 0;
  return device;
}

}  // namespace bench::dry

using namespace bench::dry;

cudaError_t cudaDriverGetVersion(int* version) { return answer(version, kCudaVersion); }
cudaError_t cudaRuntimeGetVersion(int* version) { return answer(version, kCudaVersion); }
cudaError_t cudaGetLastError() { return std::exchange(last_error(), cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error(); }

cudaError_t cudaGetDeviceCount(int* count) { return answer(count, hardware().count); }
cudaError_t cudaGetDevice(int* device) { return answer(device, current_device()); }
cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= hardware().count) return broken("no such GPU", cudaErrorInvalidDevice);
  return answer(&current_device(), device);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* all, int /*device*/) { return answer(all, properties()); }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int /*device*/) {
  return answer(value, attribute(which));
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice /*device*/) {
  *value = attribute(which);
  return CUDA_SUCCESS;
}

/// On a bus that no real GPU is on, so that a real driver's NVML finds none.
cudaError_t cudaDeviceGetPCIBusId(char* id, int size, int device) {
  std::snprintf(id, size, "ffff:%02x:00.0", device);
  return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int /*device*/, int /*peer*/) { return answer(can, 1); }
DRY_IGNORED(cudaDeviceEnablePeerAccess)
