#include "bench/data/data.h"

#include "bench/io/files.h"

namespace bench {

Data classified(Split train, Split test, int64_t classes) {
  const double chance = 100 / static_cast<double>(classes);
  // Always guessing MNIST's commonest digit scores 11.35%, so chance needs a margin.
  return {.train = std::move(train),
          .test = std::move(test),
          .classes = classes,
          .chance = chance,
          .learned = std::min(1.5 * chance, chance + 10)};
}

std::string digest_of(const std::vector<torch::Tensor>& tensors) {
  std::string hashes;
  for (const torch::Tensor& tensor : tensors)
    hashes += io::sha256({static_cast<const char*>(tensor.data_ptr()), tensor.nbytes()});
  return io::sha256(hashes).substr(0, 12);
}

}  // namespace bench
