#pragma once

#include "results/version.h"

namespace bench {

/// LibTorch, CUDA, cuDNN, NCCL and MPI.
Libraries device_libraries();

}  // namespace bench
