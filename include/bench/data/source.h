// What is known of a source before it is read.
#pragma once

#include "bench/results/spec.h"

namespace bench {

/// What --data can be for a model, beside synthetic.
enum class Reads { images, text, picture, nothing, tokens, anything };

/// The parameter that gives the side of the pictures that are cropped or made for a model.
inline constexpr const char* kImageSize = "image_size";
/// The training samples in an epoch of such made pictures.
inline constexpr int64_t kSyntheticPictures = 12800;

/// Throws Error unless a model that reads this can take the Spec's data, which is `own` if it is a path.
void check_source(Reads reads, const Spec& spec, bool own, const std::string& as_typed);
/// None where only reading the data tells.
std::optional<int64_t> known_train_samples(Reads reads, const Spec& spec);

}  // namespace bench
