#pragma once

#include <map>

#include "bench/training/network.h"
#include "ops/save_handler.h"

namespace bench {

/// Counts the bytes that a forward pass saves for the backward pass, while it is the save handler. Weights do
/// not count, and memory that several layers save counts for the first.
class SavedMemory : public ops::SaveHandler {
 public:
  /// `owner` says whose the tensors of the moment are.
  SavedMemory(const Network& network, std::function<size_t()> owner);

  std::unique_ptr<torch::autograd::SavedVariableHooks> new_hooks() override;
  void held(const torch::Tensor& tensor) override;

  int64_t bytes_of(size_t owner) const { return bytes_.contains(owner) ? bytes_.at(owner) : 0; }

 private:
  std::function<size_t()> owner_;
  /// Of each storage, the range that is counted. A batch may be a small part of a resident data set.
  std::map<const c10::StorageImpl*, std::pair<int64_t, int64_t>> counted_;
  std::map<size_t, int64_t> bytes_;
};

}  // namespace bench
