// The samples of an exported model. A feed moves one tensor of inputs, so several lie side by side in its
// rows.
#pragma once

#include "archive.h"
#include "bench/data/data.h"
#include "signature.h"

namespace bench::exported {

enum class Source { synthetic, tensors, images, tokens };
Source source_of(const Signature& signature, const Spec& spec, const Paths& paths);

/// Throws Error if the data does not fit the model.
Data load_samples(const Archive& archive, const Signature& signature, const Spec& spec, const Paths& paths);

/// An input that is the same for every sample, as a mask of ones is, for a batch. Undefined for any other.
Tensor fixed_input(const Archive& archive, const Signature& signature, Source source, size_t number,
                   int64_t batch);

/// Takes the inputs out of a batch's rows.
class Unpacker {
 public:
  Unpacker(const Archive& archive, const Signature& signature, Source source, int64_t seed);

  /// In the input's own shape, and not yet in its type.
  Tensor input(size_t number, const Tensor& rows) const;
  void to(torch::Device device);

 private:
  struct Place {
    Input input;
    int64_t offset = 0;
    Tensor constant;  // if the rows do not have it
  };
  std::vector<Place> places_;
};

}  // namespace bench::exported
