#pragma once

#include "bench/training/model.h"
#include "bench/training/network.h"
#include "bench/training/weight_names.h"
#include "data/readers/weight_files.h"

namespace bench {

torch::Tensor to_tensor(const io::StoredTensor& stored);

inline torch::ScalarType scalar_type(WeightType type) {
  return std::array{torch::kFloat, torch::kBFloat16, torch::kHalf}.at(static_cast<size_t>(type));
}

/// By its name: whether it is one of LoRA's factors.
bool is_adapter(const std::string& name);

/// The trained parameters of one of the recipe's groups, or the rest.
struct Weights {
  ParamGroup group;
  std::vector<torch::Tensor> parameters;
};

/// What this rank stores of a parameter: all of it, or with sharding a run of its values, which may be empty.
torch::Tensor own_values(const Network& network, const torch::Tensor& parameter);

/// Those that are not frozen.
std::vector<torch::Tensor> trained_parameters(const Network& network);

/// Parameters and buffers under the names of PyTorch's state_dict.
torch::OrderedDict<std::string, torch::Tensor> state_of(const Network& network);

// Of a network with LoRA, these take only the adapters, under peft's names.

/// Throws Error, before changing anything, unless the weights fit the network exactly. Their names may have
/// the prefixes of DistributedDataParallel and torch.compile. The `last_layer` of a classifier may be for
/// other classes; it then stays as it is, and their count is returned.
std::optional<int64_t> load_weights(Network& network, const WeightNames& names, const io::Path& path,
                                    const std::string& last_layer = "");

/// The names, types and shapes that save_weights() writes.
io::StoredTensors saved_tensors(const Network& network, const WeightNames& names);
/// As io::stream_file() does, holding no more than a piece of one tensor. With sharding it holds one tensor,
/// and the other ranks must serve it.
void save_weights(const Network& network, const WeightNames& names, const io::Path& path,
                  const io::SavedModel& model = {}, const io::Path& like = {});

}  // namespace bench
