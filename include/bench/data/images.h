#pragma once

#include <cstdint>
#include <cstring>
#include <string>

#include "bench/base/files.h"
#include "bench/results/result.h"

namespace bench::io {

/// Those of MNIST, for which it stands in.
inline constexpr int64_t kSyntheticTrainImages = 60000;

/// Labelled images, each channel by channel and row by row, a byte a value.
struct Images {
  int64_t rows = 0;
  int64_t columns = 0;
  std::string pixels;
  std::vector<int32_t> labels;
  int64_t channels = 1;

  int64_t count() const { return static_cast<int64_t>(labels.size()); }
  std::vector<int64_t> wide_labels() const { return {labels.begin(), labels.end()}; }
  /// Leaves only these rows, which are in order.
  void keep(const std::vector<int64_t>& kept) {
    const int64_t size = channels * rows * columns;
    for (int64_t to = 0; to < std::ssize(kept); ++to) {
      std::memmove(&pixels[to * size], &pixels[kept[to] * size], size);
      labels[to] = labels[kept[to]];
    }
    labels.resize(kept.size());
    pixels.resize(kept.size() * size);
  }
};

struct ImageSet {
  Images train;
  Images test;
  int64_t classes = 0;
  std::vector<Note> notes;
};

/// A learnable stand-in with MNIST's shapes and counts, or the first `limit` samples of each split.
ImageSet synthetic_images(int64_t seed, int64_t limit);

/// A few different colour pictures of that size, in ten classes that can be learned.
ImageSet synthetic_pictures(int64_t seed, int64_t side, int64_t limit);

/// The user's own: a folder or the training file of an IDX or CSV set. The other files are found by their
/// names, and without test files a sixth is held out. `label_column` is as in Paths. Throws Error.
ImageSet read_images(const Path& path, int64_t label_column = 0);

/// A row an image: the label, then a square of pixels from 0 to 255 or from 0 to 1. A file that has no
/// labels gives none.
std::optional<Images> parse_csv_images(std::string_view text, const std::string& name,
                                       int64_t label_column = 0);

}  // namespace bench::io
