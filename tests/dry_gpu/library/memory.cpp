// A GPU's memory is addresses with no pages behind them, so that the host faults where it touches one.
#include <sys/mman.h>

#include <cstring>
#include <map>

#include "dry_gpu.h"

namespace bench::dry {
namespace {

constexpr size_t kContextBytes = size_t{600} << 20U;
constexpr int kHost = -1;

struct Block {
  size_t bytes;
  int device;  // or kHost, for pinned memory
};

struct Memory {
  std::map<const char*, Block> blocks;
  std::map<int, size_t> used_bytes;

  /// Null for the host's pageable memory.
  const Block* find(const void* address) const {
    const auto* byte = static_cast<const char*>(address);
    auto after = blocks.upper_bound(byte);
    if (after == blocks.begin()) return nullptr;
    const auto& [start, block] = *--after;
    return byte < start + block.bytes ? &block : nullptr;
  }
  size_t free_bytes() { return hardware().memory_bytes - kContextBytes - used_bytes[current_device()]; }
};

cudaError_t allocate(void** address, size_t bytes, int device) {
  const auto lock = locked();
  auto& memory = global<Memory>();
  *address = nullptr;
  if (capture_forbids_waiting()) return broken("an allocation inside a capture");
  if (bytes == 0) return cudaSuccess;
  if (device != kHost && bytes > memory.free_bytes()) return last_error() = cudaErrorMemoryAllocation;
  void* pages = mmap(nullptr, bytes, device == kHost ? PROT_READ | PROT_WRITE : PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) return last_error() = cudaErrorMemoryAllocation;
  memory.blocks[static_cast<char*>(pages)] = {bytes, device};
  memory.used_bytes[device] += bytes;
  *address = pages;
  return cudaSuccess;
}

cudaError_t release(void* address) {
  const auto lock = locked();
  auto& memory = global<Memory>();
  if (capture_forbids_waiting()) return broken("memory is freed inside a capture");
  if (address == nullptr) return cudaSuccess;
  const auto entry = memory.blocks.extract(static_cast<char*>(address));
  if (!entry) return broken("what is freed was not allocated", cudaErrorInvalidValue);
  memory.used_bytes[entry.mapped().device] -= entry.mapped().bytes;
  munmap(address, entry.mapped().bytes);
  return cudaSuccess;
}

}  // namespace
}  // namespace bench::dry

using namespace bench::dry;

cudaError_t cudaMalloc(void** address, size_t bytes) { return allocate(address, bytes, current_device()); }
cudaError_t cudaFree(void* address) { return release(address); }
cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  return allocate(address, bytes, kHost);
}
cudaError_t cudaFreeHost(void* address) { return release(address); }

cudaError_t cudaMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
  const auto lock = locked();
  *free_bytes = global<Memory>().free_bytes();
  *total_bytes = hardware().memory_bytes;
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  const auto lock = locked();
  *attributes = {};
  if (const Block* block = global<Memory>().find(address)) {
    attributes->type = block->device == kHost ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    attributes->device = block->device == kHost ? current_device() : block->device;
  }
  return cudaSuccess;
}

/// Whatever is read back is zero.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const auto lock = locked();
  const auto& memory = global<Memory>();
  const bool reads_back = kind == cudaMemcpyDeviceToHost;
  if (is_capturing() && (memory.find(to) == nullptr || memory.find(from) == nullptr))
    return broken(reads_back ? "a read-back inside a capture"
                             : "a copy from pageable memory inside a capture");
  if (reads_back) std::memset(to, 0, bytes);
  const char* name = reads_back ? "download" : kind == cudaMemcpyHostToDevice ? "upload" : "copy";
  return enqueue(stream, name + (" bytes=" + std::to_string(bytes)));
}
cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return cudaMemcpyAsync(to, from, bytes, kind, nullptr);
}
cudaError_t cudaMemcpyPeerAsync(void* to, int /*to_device*/, const void* from, int /*from_device*/,
                                size_t bytes, cudaStream_t stream) {
  return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream);
}
DRY_IGNORED(cudaMemcpyToSymbol)

cudaError_t cudaMemsetAsync(void* /*to*/, int /*value*/, size_t bytes, cudaStream_t stream) {
  return enqueue(stream, "memset bytes=" + std::to_string(bytes));
}
cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  return cudaMemsetAsync(to, value, bytes, nullptr);
}
