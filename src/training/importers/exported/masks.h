#pragma once

#include <functional>

#include "archive.h"
#include "signature.h"

namespace bench::exported {

/// An input's value for a batch of that size if it is the same in every batch, and else undefined.
using FixedInput = std::function<Tensor(size_t number, int64_t batch)>;

/// transformers gives attention no mask where that would hide nothing, or only the later tokens, and LibTorch
/// then takes a faster kernel. An export cannot look at values, so it always has a mask. This works each mask
/// out, for the least batch and for `batch`, and removes those that the module would not have, with the
/// operators that build them. Without a mask the module does not copy grouped keys either, so those copies go
/// too. Gives the count of attention calls that lost theirs.
int64_t remove_needless_masks(Archive& archive, const Signature& signature, int64_t batch,
                              const FixedInput& fixed_input);

}  // namespace bench::exported
