// What the files of the CUDA device share.
#pragma once

#include <c10/cuda/CUDAStream.h>
#include <cuda_runtime_api.h>

#include "backends/cuda/cuda.h"
#include "bench/device/device.h"
#include "ops/device/kernel_runner.h"

namespace bench {

/// As cached_kernel, for generated source.
CompiledKernels cached_function(const std::string& source, const std::string& name, int64_t capability);

Gpu describe_gpu(int index);
/// With the driver and the libraries.
void describe_gpu(int index, Machine& machine);

KernelRunner& cuda_kernel_runner();

std::unique_ptr<Timeline> make_event_timeline(c10::cuda::CUDAStream stream);

/// For the current GPU, which has that compute capability.
Kernel load_gpu_kernel(const std::string& source, const std::string& name, int64_t capability,
                       cudaStream_t stream);

/// Exchanges what is computed on `stream`, on a stream of its own. Every rank of the group must call this.
std::unique_ptr<Reducer> open_nccl(Group& group, c10::cuda::CUDAStream stream);

std::optional<std::string> nccl_version();
std::optional<std::string> cudnn_version();

/// Loads the whole of the cuDNN that came with LibTorch. Throws Error for a version that PyTorch would
/// refuse.
void load_cudnn(const Gpu& gpu);

}  // namespace bench
