#include "saved_memory.h"

#include <ATen/EmptyTensor.h>

namespace bench {
namespace {

struct CountingHooks : torch::autograd::SavedVariableHooks {
  explicit CountingHooks(SavedMemory& counter) : memory(counter) {}
  void call_pack_hook(const torch::Tensor& tensor) override { memory.held(saved = tensor.tensor_data()); }
  torch::Tensor call_unpack_hook() override { return saved; }

  SavedMemory& memory;  // only for packing
  torch::Tensor saved;
};

}  // namespace

SavedMemory::SavedMemory(const Network& network, std::function<size_t()> owner) : owner_(std::move(owner)) {
  for (const auto& weights : {network.parameters(), network.buffers()}) {
    for (const torch::Tensor& weight : weights) {
      if (weight.has_storage()) counted_[weight.storage().unsafeGetStorageImpl()] = {0, INT64_MAX};
    }
  }
}

std::unique_ptr<torch::autograd::SavedVariableHooks> SavedMemory::new_hooks() {
  return std::make_unique<CountingHooks>(*this);
}

void SavedMemory::held(const torch::Tensor& tensor) {
  if (!tensor.has_storage() || tensor.numel() == 0) return;
  const int64_t first = tensor.storage_offset() * tensor.element_size();
  const auto end = static_cast<int64_t>(at::detail::computeStorageNbytes(
      tensor.sizes(), tensor.strides(), tensor.element_size(), tensor.storage_offset()));
  auto& [low, high] =
      counted_.try_emplace(tensor.storage().unsafeGetStorageImpl(), first, first).first->second;
  const int64_t before = high - low;
  low = std::min(low, first);
  high = std::max(high, end);
  bytes_[owner_()] += high - low - before;
}

}  // namespace bench
