// What is known of a source before it is read.
#pragma once

#include "bench/core/spec.h"

namespace bench {

/// What --data can be for a model, beside synthetic.
enum class Reads { images, text, picture, nothing };

/// Throws Error unless a model that reads this can take the Spec's data, which is `own` if it is a path.
void check_source(Reads reads, const Spec& spec, bool own, const std::string& as_typed);
/// None where only reading the data tells.
std::optional<int64_t> known_train_samples(Reads reads, const Spec& spec);

}  // namespace bench
