// A tensor's scale in fp8 follows from its largest magnitude, so it cannot be cast by the kernel that makes
// it. That kernel finds the amax, and one more pass casts it into both layouts.
#pragma once

#include "launch.h"
#include "ops/fp8.h"

namespace bench::ops {

/// Room for the amax of x, which a kernel is about to write, if it is `wanted`. The next cast on this thread
/// uses it, if that is of x. Nothing may change x in between.
Tensor amax_for(const Tensor& x, bool wanted);

struct Fp8Layouts {
  Fp8 plain, transposed;  // the second with zeros up to cuBLAS's multiple
};
/// Of a dense matrix. A layout that is not asked for has only the scale.
Fp8Layouts cast_to_fp8(const Tensor& matrix, torch::ScalarType type, bool plain, bool transposed);

}  // namespace bench::ops
