// What is done to pictures on their way to a network, as torchvision's transforms do it.
#pragma once

#include "base/random.h"
#include "bench/ops/ops.h"
#include "feed.h"

namespace bench {

using ops::Colours;

inline constexpr Colours kImageNetColours = {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
inline constexpr Colours kCifarColours = {{0.4914, 0.4822, 0.4465}, {0.2470, 0.2435, 0.2616}};

inline Transform normalise(const Colours& colours) { return ops::Augmentation{0, colours}; }
/// Pads with 4 black pixels, crops to the size that it had, flips half, and normalises.
inline Transform shift_and_flip(const Colours& colours) { return ops::Augmentation{4, colours}; }

/// The tuned engine's batch of a split's inputs, on their device: those `samples`, or if that is undefined
/// all.
torch::Tensor finished_inputs(const torch::Tensor& inputs, const torch::Tensor& samples,
                              const torch::Tensor& draws, const Transform& transform,
                              const FeedOptions& options);

// These take and give 1 x 3 x rows x columns bytes.

/// RandomResizedCrop, then RandomHorizontalFlip.
torch::Tensor random_crop(const torch::Tensor& picture, int64_t side, Random random);
/// Resize to 256/224 of `side`, then CenterCrop.
torch::Tensor centre_crop(const torch::Tensor& picture, int64_t side);

}  // namespace bench
