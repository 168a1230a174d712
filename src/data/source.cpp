#include "bench/data/source.h"

#include "bench/io/datasets.h"
#include "bench/io/images.h"

namespace bench {

void check_source(Reads reads, const Spec& spec, bool own, const std::string& as_typed) {
  if (spec.data == "synthetic") return;
  if (own ? reads != Reads::nothing
          : reads == (io::find_dataset(spec.data)->text ? Reads::text : Reads::images))
    return;
  constexpr std::array kTakes = {"mnist, fashion, synthetic, or IDX or CSV images",
                                 "ptb, synthetic or a text file", "synthetic, or a PNG or JPEG",
                                 "only synthetic data, which it makes itself"};
  throw Error("--data {} does not go with --model {}, which takes {}", as_typed, spec.model,
              kTakes.at(static_cast<size_t>(reads)));
}

std::optional<int64_t> known_train_samples(Reads reads, const Spec& spec) {
  if (reads != Reads::images) return std::nullopt;
  if (const io::Dataset* dataset = io::find_dataset(spec.data)) return dataset->train_samples;
  return spec.data == "synthetic" ? std::optional(io::kSyntheticTrainImages) : std::nullopt;
}

}  // namespace bench
