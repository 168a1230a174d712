#pragma once

#include <torch/types.h>

#include "bench/core/result.h"
#include "bench/io/images.h"

namespace bench {

struct Batch {
  torch::Tensor inputs;
  torch::Tensor targets;
};

/// Dense tensors on the CPU with a row for each sample. Inputs that are bytes are pixels, and are fed as
/// 0..1.
struct Split {
  torch::Tensor inputs;
  torch::Tensor targets;
  int64_t batch_size = 100;  // unless it is trained on
  bool drop_last = false;    // a last batch that is not whole is left out

  int64_t count() const { return inputs.size(0); }
  /// The samples in a pass with batches of this size.
  int64_t fed(int64_t batch) const { return drop_last ? count() - count() % batch : count(); }
  Split first(int64_t samples) const {
    return {inputs.slice(0, 0, samples), targets.slice(0, 0, samples), batch_size};
  }
};

struct Data {
  Split train;
  std::optional<Split> valid;
  Split test;
  int64_t classes = 0;
  /// The model's metric for guessing, and for what is clearly better than that.
  double chance = 0;
  double learned = 0;
  /// The pixels of a picture, row by row, whose targets and outputs are colours from 0 to 1.
  std::optional<Split> picture;
  int64_t picture_columns = 0;
  std::optional<std::string> digest;  // of the user's own
  std::vector<Note> notes;
};

/// For a classifier with `classes` classes.
Data classified(Split train, Split test, int64_t classes);
Data image_data(io::ImageSet images);

/// For Model::load.
Data load_images(const Spec& spec, const Places& places);

/// Windows of `num_steps` words and the words that follow them. The stream is cut into as many rows as a
/// batch has, so a sample goes on where the one a batch before it stopped. Words that fill no window are left
/// out.
Data load_text(const Spec& spec, const Places& places);

/// A short hash of the tensors' values.
std::string digest_of(const std::vector<torch::Tensor>& tensors);

}  // namespace bench
