#pragma once

#include <cstdint>
#include <string>

namespace bench::io {

/// Of every data set.
inline constexpr int64_t kTrainSamples = 60000;

/// Labelled one-channel images, a byte a pixel and a byte a label.
struct Images {
  int64_t rows = 28;
  int64_t columns = 28;
  std::string pixels;
  std::string labels;

  int64_t count() const { return static_cast<int64_t>(labels.size()); }
};

struct ImageSet {
  Images train;
  Images test;
  int64_t classes = 10;
};

/// A learnable stand-in with MNIST's shapes and counts, or the first `limit` samples of each split.
ImageSet synthetic_images(int64_t seed, int64_t limit);

}  // namespace bench::io
