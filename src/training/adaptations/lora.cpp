// LoRA (Hu et al. 2021), started as peft starts it.
#include "adaptations.h"
#include "bench/training/layers.h"

namespace bench {

void add_lora(Network& network, int64_t rank) {
  const auto adapt_layer = [&](torch::nn::Module& module) {
    auto* linear = dynamic_cast<Linear*>(&module);
    if (linear == nullptr) return;
    const Tensor& weight = linear->weight;
    const double bound = 1 / std::sqrt(weight.size(1));
    linear->lora_a =
        linear->register_parameter("lora_A", torch::empty({rank, weight.size(1)}).uniform_(-bound, bound));
    linear->lora_b = linear->register_parameter("lora_B", torch::zeros({weight.size(0), rank}));
  };
  network.apply([&](torch::nn::Module& module) {
    if (dynamic_cast<Blocks*>(&module) != nullptr) module.apply(adapt_layer);
  });
}

}  // namespace bench
