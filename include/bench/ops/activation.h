#pragma once

namespace bench::ops {

/// Of an MLP. It has a header to itself, since the CPU's kernels are built without LibTorch.
enum class Activation { linear, relu, sigmoid, tanh };

}  // namespace bench::ops
