// Implemented by runtime/, or by no_cuda/ where LibTorch has no CUDA.
#pragma once

#include "bench/results/hardware.h"
#include "results/version.h"

namespace bench {

class Device;

/// Whether LibTorch's CUDA library is loaded into this process. Needs no GPU and starts nothing.
bool cuda_linked();

/// Runs a kernel on every GPU, which leaves a context on each: call it in a process that then ends.
GpuList list_gpus();

/// CUDA and cuDNN.
Libraries cuda_libraries();

/// Machine code for a compute capability such as 90, through NVRTC. Needs no GPU.
std::string compile_for_gpu(const std::string& source, int64_t capability);

struct CompiledKernels {
  std::string code;
  std::vector<std::string> symbols;
  std::string log;  // with the registers and the spills of each
};
/// The same for some of gpu::kernel_names().
CompiledKernels compile_kernels(const std::vector<std::string>& names, int64_t capability);
/// One of them, from the cache if it is there, and then without a log.
CompiledKernels cached_kernel(const std::string& name, int64_t capability);
/// Those that this NVRTC compiles for.
std::vector<int> nvrtc_capabilities();

/// For time inside a graph, where no event can be timed. After a start and a stop, the first of the `totals`
/// has grown by the nanoseconds between them. The others count the launches that are given bytes, and those.
inline constexpr const char* kStopwatchSource = R"(
extern "C" __global__ void toggle(long long* totals, long long bytes) {
  if (threadIdx.x != 0) return;
  long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  totals[0] = now - totals[0];
  totals[1] += bytes > 0;
  totals[2] += bytes;
})";

/// The caller owns the device. Work of the calling thread goes to its stream until it is destroyed.
Device* new_cuda_device(int index);

}  // namespace bench
