#include "ops/fp8.h"

#include "adaptations.h"
#include "bench/base/error.h"

namespace bench {

void use_fp8(Network& network) {
  constexpr int64_t kWide = 512;
  int64_t layers = 0;
  int64_t taken = 0;
  int64_t narrowest = INT64_MAX;
  for_each_block_layer(network, [&](Linear& linear) {
    const int64_t in = linear.weight.size(1);
    linear.fp8 = in % ops::kFp8Multiple == 0 && linear.weight.size(0) % ops::kFp8Multiple == 0;
    ++layers;
    taken += linear.fp8 ? 1 : 0;
    narrowest = std::min(narrowest, in);
  });
  if (taken == 0) {
    throw Error(
        "fp8 needs layers whose sizes are multiples of {}; change --hidden_size, or give --precision bf16",
        ops::kFp8Multiple);
  }
  if (taken < layers) {
    add_warning(network.facts.notes, "fp8_in_part",
                "{} of the blocks' {} linear layers stay in bf16, since their sizes are not multiples of {}",
                layers - taken, layers, ops::kFp8Multiple);
  }
  if (narrowest < kWide) {
    add_note(network.facts.notes, "fp8_narrow",
             "fp8 is forced on layers with only {} inputs, where casting costs more than it saves",
             narrowest);
  }
}

}  // namespace bench
