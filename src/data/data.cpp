#include "bench/data/data.h"

#include "bench/base/files.h"
#include "order.h"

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

Reading real_tokens_per_sample(const Data& data) {
  if (!data.real_tokens.defined()) return data.tokens_per_sample;
  const torch::Tensor rows = torch::arange(data.train.count()).remainder_(data.train.inputs.size(0));
  return data.real_tokens.index_select(0, rows).mean(torch::kDouble).item<double>();
}

Reading real_tokens_per_sample(const Data& data, const Spec& spec, const std::vector<Epoch>& epochs) {
  const Reading mean = real_tokens_per_sample(data);
  if (!data.real_tokens.defined()) return mean;
  double tokens = 0;
  int64_t samples = 0;
  for (const Epoch& epoch : epochs) {
    samples += epoch.samples;
    if (epoch.samples >= data.train.count() || spec.independent) {
      tokens += *mean * static_cast<double>(epoch.samples);
      continue;
    }
    const Order order(data.train, {.shuffle = spec.shuffle, .seed = spec.seed}, epoch.epoch - 1);
    const torch::Tensor rows =
        torch::tensor(order.samples(0, epoch.samples), torch::kLong).remainder_(data.train.inputs.size(0));
    tokens += data.real_tokens.index_select(0, rows).sum().item<double>();
  }
  return samples > 0 ? tokens / static_cast<double>(samples) : mean;
}

std::string digest_of(const std::vector<torch::Tensor>& tensors) {
  std::string hashes;
  for (const torch::Tensor& tensor : tensors)
    hashes += io::sha256({static_cast<const char*>(tensor.data_ptr()), tensor.nbytes()});
  return io::sha256(hashes).substr(0, 12);
}

}  // namespace bench
