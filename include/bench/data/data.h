#pragma once

#include <torch/types.h>

#include "bench/data/images.h"
#include "bench/results/request.h"

namespace bench {

struct Batch {
  torch::Tensor inputs;
  torch::Tensor targets;
};

/// Changes a batch's inputs, on whichever device they are, as a random crop does. `draws` has a whole number
/// for each sample, which depends only on the seed, the epoch and the sample.
using Transform = std::function<torch::Tensor(const torch::Tensor& inputs, const torch::Tensor& draws)>;

/// Makes each sample when it is wanted, for data that is too large to hold or that differs every time.
class Reader {
 public:
  virtual ~Reader() = default;
  /// Fills one row of the inputs and one of the targets. `draw` is as for a Transform. Callable from any
  /// thread.
  virtual void read(int64_t row, int64_t draw, void* input, void* target) const = 0;
  /// Whether the draw matters, or reading is part of what is measured.
  virtual bool varies() const { return false; }
  /// A line for each file that it has left out so far, with what is wrong.
  virtual std::vector<std::string> damaged() const { return {}; }
};

/// Dense tensors on the CPU with a row for each sample. Inputs that are bytes are pixels, and are fed as
/// 0..1.
struct Split {
  torch::Tensor inputs;
  torch::Tensor targets;
  int64_t batch_size = 100;  // unless it is trained on
  bool drop_last = false;    // a last batch that is not whole is left out
  Transform transform;
  std::shared_ptr<const Reader> reader;  // with one, the tensors have their shapes and types but no values
  int64_t samples = 0;                   // if more than there are rows, the rows repeat

  int64_t count() const { return std::max(samples, inputs.size(0)); }
  /// The samples in a pass with batches of this size.
  int64_t fed(int64_t batch) const { return drop_last ? count() - count() % batch : count(); }
  Split first(int64_t most) const {
    return {inputs.slice(0, 0, most), targets.slice(0, 0, most), batch_size, false, transform, reader,
            std::min(samples, most)};
  }
};

/// What a source gives.
struct Data {
  Split train;
  std::optional<Split> valid;
  Split test;
  int64_t classes = 0;
  /// The model's metric for guessing, and for what is clearly better than that. NaN if that is not known.
  double chance = 0;
  double learned = 0;
  /// The pixels of a picture, row by row, whose targets and outputs are colours from 0 to 1.
  std::optional<Split> picture;
  int64_t picture_columns = 0;
  std::optional<std::string> digest;  // of the user's own
  std::vector<Note> notes;
  std::optional<int64_t> tokens_per_sample;
  int64_t channels = 1;                 // of images
  std::vector<std::string> vocabulary;  // of a text: its bytes or words, by their numbers
  torch::Tensor real_tokens;            // for each training row, where a mask hides the others
};

/// The mean over the training split, without padding. None for data that is not tokens.
Reading real_tokens_per_sample(const Data& data);
/// The same over the samples that these epochs took.
Reading real_tokens_per_sample(const Data& data, const Spec& spec, const std::vector<Epoch>& epochs);

/// A tensor of a Split that has a Reader.
inline torch::Tensor placeholder(torch::IntArrayRef shape, torch::ScalarType type) {
  return torch::zeros({}, type).expand(shape);
}

/// For a classifier with `classes` classes.
Data classified(Split train, Split test, int64_t classes);

// The sources, for Model::load.

/// Class folders are cropped to the `image_size` parameter, or without one to 224. With it, synthetic data
/// stands in for ImageNet, and without it for MNIST.
Data load_images(const Spec& spec, const Paths& paths);
/// The same, with another size for class folders where the Spec has none.
Data load_images_cropped(const Spec& spec, const Paths& paths, int64_t side);

/// Colour pictures in ten classes, with CIFAR's usual augmentation.
Data cifar_data(io::Images train, io::Images test);

/// Windows of `seq_len` tokens that do not overlap, and the tokens one on. Without a `vocab_size` parameter,
/// the vocabulary is the data's.
Data load_tokens(const Spec& spec, const Paths& paths);

/// Windows of `num_steps` words and the words that follow them. The stream is cut into as many rows as a
/// batch has, so a sample goes on where the one a batch before it stopped. Words that fill no window are left
/// out.
Data load_text(const Spec& spec, const Paths& paths);

/// A short hash of the tensors' values.
std::string digest_of(const std::vector<torch::Tensor>& tensors);

}  // namespace bench
