// Implemented by src/device/cuda, or by src/device/no_cuda where LibTorch has no CUDA.
#pragma once

#include <memory>

#include "bench/core/hardware.h"

namespace bench {

class Device;

/// Whether LibTorch's CUDA library is loaded into this process. Needs no GPU and starts nothing.
bool cuda_linked();

/// Runs a kernel on every GPU, which leaves a context on each: call it in a process that then ends.
GpuSurvey survey_gpus();

/// The caller owns the device. Work of the calling thread goes to its stream until it is destroyed.
Device* new_cuda_device(int index);

}  // namespace bench
