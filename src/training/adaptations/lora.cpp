// LoRA (Hu et al. 2021), started as peft starts it.
#include "adaptations.h"

namespace bench {

void add_lora(Network& network, int64_t rank) {
  for_each_block_layer(network, [&](Linear& linear) {
    const Tensor& weight = linear.weight;
    const double bound = 1 / std::sqrt(weight.size(1));
    linear.lora_a =
        linear.register_parameter("lora_A", torch::empty({rank, weight.size(1)}).uniform_(-bound, bound));
    linear.lora_b = linear.register_parameter("lora_B", torch::zeros({weight.size(0), rank}));
  });
}

}  // namespace bench
