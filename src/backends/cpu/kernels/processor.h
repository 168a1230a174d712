#pragma once

#include <cstdint>

namespace bench::kernels {

/// Whether bf16 products use AVX-512's instruction, on the target that has it.
bool multiplies_pairs();

/// A core's second-level cache. It may choose the size of a block, but never the order of a sum: the cores of
/// one processor can differ in it.
int64_t l2_bytes();

}  // namespace bench::kernels
