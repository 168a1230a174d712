// Finds the tensors that a model was exported with. torch.save describes them in a pickle, of which only the
// tuples, lists, dicts, numbers and names are followed. Nothing in it is called.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace bench::exported {

/// A view of a storage, in values.
struct SavedTensor {
  std::string storage;
  int64_t offset = 0;
  std::vector<int64_t> sizes, strides;

  bool operator==(const SavedTensor&) const = default;
};

/// In the order of the graph's inputs. Empty for a pickle that holds other things, or over `most` tensors.
std::vector<SavedTensor> tensors_in_pickle(std::string_view pickle, size_t most);

}  // namespace bench::exported
