// What a program takes and gives, read as a batch of samples and a loss.
#pragma once

#include "bench/training/model.h"
#include "flow.h"

namespace bench::exported {

inline constexpr const char* kBatchDim = "batch_dim";
inline constexpr const char* kLoss = "loss";

struct Input {
  std::string name;
  torch::ScalarType type;
  std::vector<int64_t> shape;        // of a sample, or of all of it
  std::optional<int64_t> batch_dim;  // none if all samples share it
  std::optional<Flow::Indexed> indexes;
  bool used = true;  // of two inputs that were exported as one tensor, the graph reads only one

  int64_t values() const { return c10::multiply_integers(shape); }
};

inline bool is_mask(const Input& input) { return lower(input.name).find("mask") != std::string::npos; }

struct Objective {
  enum class Loss { own, cross_entropy, squared_error, none };
  Loss loss = Loss::none;
  size_t output = 0;
  int64_t batch_dim = 0;
  std::vector<int64_t> shape;  // of a sample's output
  int64_t class_dim = 0;       // in that shape
  /// Outputs whose mean square is added, since some weights would otherwise have no backward pass.
  std::vector<size_t> others;
  /// For a classifier with its own loss: the input that takes the classes, and the output that scores them.
  std::optional<size_t> labels, logits;

  int64_t classes() const { return loss == Loss::cross_entropy ? shape[class_dim] : 0; }
  std::vector<int64_t> target_shape() const;
};

struct Signature {
  std::vector<Input> inputs;
  size_t first = 0;  // of the used inputs that have the batch, masks and labels coming last
  BatchSizes batches;
  bool other_sizes_vary = false;
  bool batch_is_known = false;  // from --batch-dim or the layers, rather than by default
  Objective objective;
};

/// Throws Error with what follows the file's name in a message.
Signature signature_of(const Program& program, const Spec& spec);

/// The loss, in words.
std::string describe_loss(const Program& program, const Objective& objective);

}  // namespace bench::exported
