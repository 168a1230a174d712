#pragma once

namespace bench::ops {

// These have a header to themselves, since the CPU's kernels are built without LibTorch.

/// Of an MLP.
enum class Activation { linear, relu, sigmoid, tanh };

/// After a BatchNorm.
enum class Rectifier { relu, relu6, silu, hardswish };

}  // namespace bench::ops
