#pragma once

#include "bench/device/device.h"
#include "casadi.h"

namespace bench::function {

/// A batch of inputs and room for its outputs: for each, batch x values in float64.
struct Arrays {
  std::vector<torch::Tensor> inputs, outputs;
  int64_t batch = 0;
};

/// Instance i has `samples[i % samples.size()]`.
Arrays arrays_for(const kernels::Algorithm& algorithm, const std::vector<Instance>& samples, int64_t batch,
                  torch::Device device);

/// The worst distance of instance i's outputs from `expected[i % expected.size()]`: relative, or absolute
/// below 1. NaN and infinities must be matched exactly, or it is infinite.
double worst_error(const Arrays& arrays, const std::vector<Instance>& expected);

/// Builds C source into a shared library.
using CompileC = std::function<io::Path(const std::string& source)>;

/// A step that queues the evaluation of `arrays`, which are on `device`. The methods are serial, parallel,
/// tensor, simd, cuda, serial-transfer and parallel-transfer. `function` must outlive the step.
Step prepare(const std::string& method, const Function& function, const Arrays& arrays, Device& device,
             const CompileC& compile);

/// One LibTorch operator on the whole batch for each instruction, or a few where LibTorch has no one that
/// agrees.
Step tensor_method(const kernels::Algorithm& algorithm, const Arrays& arrays, torch::Device device);

}  // namespace bench::function
