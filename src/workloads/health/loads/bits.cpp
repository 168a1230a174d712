#include <bit>

#include "base/random.h"
#include "loads.h"

namespace bench {

void compare_bits(const torch::Tensor& seen, const torch::Tensor& expected, BitCheck& check) {
  const torch::Tensor a = seen.view({-1}).view(torch::kLong);
  const torch::Tensor b = expected.view({-1}).view(torch::kLong);
  ++check.compared;
  if (torch::equal(a, b) || check.differed++ > 0) return;
  const torch::Tensor flipped = a.cpu().bitwise_xor(b.cpu());
  for (const int64_t word : std::span(flipped.data_ptr<int64_t>(), flipped.numel()))
    check.flipped_bits += std::popcount(static_cast<uint64_t>(word));
}

torch::Tensor random_bits(int64_t bytes) {
  torch::Tensor words = torch::empty({bytes / 8}, torch::kLong);
  Random random(0, 0);
  for (int64_t& word : std::span(words.data_ptr<int64_t>(), words.numel()))
    word = static_cast<int64_t>(random.bits());
  return words;
}

}  // namespace bench
