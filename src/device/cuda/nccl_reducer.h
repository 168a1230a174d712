#pragma once

#include <c10/cuda/CUDAStream.h>

#include "bench/device/device.h"

namespace bench {

/// Sums what is computed on `stream`, on a stream of its own. Every rank of the group must call this.
std::unique_ptr<Reducer> open_nccl(Group& group, c10::cuda::CUDAStream stream);

std::optional<std::string> nccl_version();

}  // namespace bench
