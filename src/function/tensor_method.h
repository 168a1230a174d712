#pragma once

#include "bench/function/methods.h"

namespace bench::function {

/// One LibTorch operator on the whole batch for each instruction, or a few where LibTorch has no one that
/// agrees.
Step tensor_method(const kernels::Program& program, const Arrays& arrays, torch::Device device);

}  // namespace bench::function
