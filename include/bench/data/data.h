#pragma once

#include <torch/types.h>

#include "bench/core/request.h"

namespace bench {

struct Batch {
  torch::Tensor inputs;
  torch::Tensor targets;
};

/// Changes a batch's inputs, on whichever device they are, as a random crop does. `draws` has a whole number
/// for each sample, which depends only on the seed, the epoch and the sample.
using Transform = std::function<torch::Tensor(const torch::Tensor& inputs, const torch::Tensor& draws)>;

/// Dense tensors on the CPU with a row for each sample. Inputs that are bytes are pixels, and are fed as
/// 0..1.
struct Split {
  torch::Tensor inputs;
  torch::Tensor targets;
  int64_t batch_size = 100;  // unless it is trained on
  bool drop_last = false;    // a last batch that is not whole is left out
  Transform transform;

  int64_t count() const { return inputs.size(0); }
  /// The samples in a pass with batches of this size.
  int64_t fed(int64_t batch) const { return drop_last ? count() - count() % batch : count(); }
  Split first(int64_t samples) const {
    return {inputs.slice(0, 0, samples), targets.slice(0, 0, samples), batch_size, false, transform};
  }
};

/// What a source gives.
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
  std::optional<int64_t> tokens_per_sample;
  int64_t channels = 1;  // of images
};

/// For a classifier with `classes` classes.
Data classified(Split train, Split test, int64_t classes);

// The sources, for Model::load.

Data load_images(const Spec& spec, const Paths& paths);

/// Windows of `num_steps` words and the words that follow them. The stream is cut into as many rows as a
/// batch has, so a sample goes on where the one a batch before it stopped. Words that fill no window are left
/// out.
Data load_text(const Spec& spec, const Paths& paths);

/// A short hash of the tensors' values.
std::string digest_of(const std::vector<torch::Tensor>& tensors);

}  // namespace bench
