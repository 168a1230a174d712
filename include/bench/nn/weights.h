#pragma once

#include "bench/io/safetensors.h"
#include "bench/nn/network.h"

namespace bench {

torch::Tensor to_tensor(const io::StoredTensor& stored);

/// Those that get a gradient.
std::vector<torch::Tensor> trained_parameters(const Network& network);

/// Parameters and buffers under the names of PyTorch's state_dict.
torch::OrderedDict<std::string, torch::Tensor> state_of(const Network& network);

/// Throws Error, before changing anything, unless the safetensors file fits the network exactly. Its
/// names may have the prefixes of DistributedDataParallel and torch.compile.
void load_weights(Network& network, const io::Path& path);
void save_weights(const Network& network, const io::Path& path);

}  // namespace bench
