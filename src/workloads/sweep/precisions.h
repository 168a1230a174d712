// Which precisions a device has, and which is its default.
#pragma once

#include "placement.h"

namespace bench {

enum class Support { native, emulated, absent };
Support support_for(Precision precision, const Placement& placement, const Host& host);

/// bf16 where the device has it, else fp16 on a GPU that has that, else fp32.
Precision fastest_precision(const Placement& placement, const Host& host);

/// What people run there: fp32 on a CPU. On a GPU, 16 bits for a large model and TF32 for the others, as far
/// as it has those.
Precision usual_precision(bool large_model, const Placement& placement, const Host& host);

std::vector<Choice> precision_choices();
/// The values of --precision.
std::vector<Precision> precisions_in(const Flag& flag);

}  // namespace bench
