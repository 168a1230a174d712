#pragma once

#include <cuda_runtime_api.h>

#include "bench/device/device.h"

namespace bench {

/// For the current GPU, which has that compute capability. The machine code is kept in the cache.
Kernel load_gpu_kernel(const std::string& source, const std::string& name, int64_t capability,
                       cudaStream_t stream);

}  // namespace bench
