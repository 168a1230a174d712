#pragma once

#include <torch/nn/module.h>

#include "bench/io/files.h"

namespace bench {

/// A model's modules, loss and metric. The defaults are a classifier's.
class Network : public torch::nn::Module {
 public:
  virtual torch::Tensor forward(torch::Tensor inputs) = 0;

  virtual torch::Tensor loss(const torch::Tensor& outputs, const torch::Tensor& targets) const {
    return torch::cross_entropy_loss(outputs, targets);
  }
  /// How many of the batch are right, as a tensor on the outputs' device.
  virtual torch::Tensor correct(const torch::Tensor& outputs, const torch::Tensor& targets) const {
    return outputs.argmax(1).eq(targets).sum(torch::kFloat);
  }
};

/// Parameters and buffers under the names of PyTorch's state_dict.
torch::OrderedDict<std::string, torch::Tensor> state_of(const Network& network);

/// Throws Error, before changing anything, unless the safetensors file fits the network exactly.
void load_weights(Network& network, const io::Path& path);
void save_weights(const Network& network, const io::Path& path);

}  // namespace bench
