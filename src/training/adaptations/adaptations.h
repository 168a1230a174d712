// An adaptation changes a built network before it is trained. Each is a file in this folder, and works
// through the hooks in layers.h, so it knows no model.
#pragma once

#include "bench/device/device.h"
#include "bench/training/layers.h"

namespace bench {

inline void freeze(const Network& network) {
  for (const torch::Tensor& parameter : network.parameters()) parameter.set_requires_grad(false);
}

inline void for_each_block_layer(Network& network, const std::function<void(Linear&)>& change) {
  network.apply([&](torch::nn::Module& blocks) {
    if (dynamic_cast<Blocks*>(&blocks) == nullptr) return;
    blocks.apply([&](torch::nn::Module& module) {
      if (auto* linear = dynamic_cast<Linear*>(&module)) change(*linear);
    });
  });
}

/// Gives each linear layer in the network's blocks two factors of that rank to train.
void add_lora(Network& network, int64_t rank);

/// Each block keeps only its inputs, and is computed again in the backward pass. Blocks may hold no buffers.
void checkpoint_blocks(Network& network, Device& device);

/// Has those layers compute their products in fp8, if cuBLAS takes their sizes. Throws Error if it takes
/// none.
void use_fp8(Network& network);

/// Applies those that the Spec asks for, and that leave the mathematics as build_network() made it. The
/// device must outlive the network.
inline void adapt(Network& network, const Spec& spec, Device& device) {
  if (spec.precision == Precision::fp8) use_fp8(network);
  if (spec.checkpoints()) checkpoint_blocks(network, device);
}

}  // namespace bench
