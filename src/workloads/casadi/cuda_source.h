#pragma once

#include <string>

#include "backends/cpu/kernels/algorithm.h"

namespace bench::function {

/// A kernel named kEntry with a thread for each instance:
///   (const double* const* inputs, double* const* outputs, double* work, long long batch).
/// Compiled as plain C++ it is a loop over the instances instead, which needs an erfinv(double) to link with.
std::string cuda_source(const kernels::Algorithm& algorithm);

/// The size of that kernel's work array.
int64_t work_doubles(const kernels::Algorithm& algorithm, int64_t batch);

}  // namespace bench::function
