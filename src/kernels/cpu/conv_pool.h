#pragma once

#include "support.h"

namespace bench::kernels {

/// The forward pass of the share's first samples, as many as fill vectors well. Gives their count.
int64_t conv_pool_across_samples(const ConvShape& shape, const Share& share, const float* x,
                                 const float* weight, const float* bias, float* y, uint16_t* winners);

}  // namespace bench::kernels
