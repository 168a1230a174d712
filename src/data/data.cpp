#include "bench/data/data.h"

#include <fmt/format.h>

#include "bench/core/error.h"
#include "bench/core/text.h"
#include "bench/io/datasets.h"

namespace bench {
namespace {

/// Takes over the pixels' memory.
Split split_of(io::Images images) {
  const int64_t count = images.count();
  const auto pixels = std::make_shared<std::string>(std::move(images.pixels));
  return {torch::from_blob(
              pixels->data(), {count, 1, images.rows, images.columns}, [pixels](void*) {}, torch::kByte),
          torch::from_blob(images.labels.data(), {count}, torch::kByte).to(torch::kLong)};
}

torch::Tensor stream_of(std::vector<int32_t>& tokens) {
  return torch::from_blob(tokens.data(), {std::ssize(tokens)}, torch::kInt);
}

/// With fewer rows than a batch if the words, or the limit, do not fill that many.
Split windows_of(torch::Tensor words, const Spec& spec, const char* part) {
  const int64_t window = *spec.num_steps;
  const int64_t most = std::min(words.size(0) / (window + 1), spec.limit.value_or(INT64_MAX));
  const int64_t rows = std::min(spec.global_batch(), most);
  if (rows == 0) {
    throw Error(fmt::format(
        "'{}' is too short: its {} part has {}, split at white space, and a window needs {}; give --data a "
        "longer text, or lower --num_steps",
        spec.data, part, counted(words.size(0), "word"), window + 1));
  }
  const int64_t length = words.size(0) / rows;
  const int64_t steps = std::min((length - 1) / window, spec.limit.value_or(INT64_MAX) / rows);
  words = words.narrow(0, 0, rows * length).view({rows, length});
  const auto from = [&](int64_t first) {
    const torch::Tensor cut = words.narrow(1, first, steps * window).reshape({rows, steps, window});
    return cut.transpose(0, 1).flatten(0, 1).to(torch::kLong).contiguous();
  };
  return {from(0), from(1), rows};
}

}  // namespace

Data classified(Split train, Split test, int64_t classes) {
  const double chance = 100 / static_cast<double>(classes);
  // Always guessing MNIST's commonest digit scores 11.35%, so chance needs a margin.
  return {.train = std::move(train),
          .test = std::move(test),
          .classes = classes,
          .chance = chance,
          .learned = std::min(1.5 * chance, chance + 10)};
}

Data image_data(io::ImageSet images) {
  Data data = classified(split_of(std::move(images.train)), split_of(std::move(images.test)), images.classes);
  data.notes = std::move(images.notes);
  return data;
}

Data load_images(const Spec& spec, const Places& places) {
  Data data = image_data(io::load_images(spec, places));
  if (!places.data.empty())
    data.digest = digest_of({data.train.inputs, data.train.targets, data.test.inputs, data.test.targets});
  return data;
}

Data load_text(const Spec& spec, const Places& places) {
  io::Corpus corpus = io::load_corpus(spec, places);
  const auto vocabulary = static_cast<double>(corpus.vocabulary);
  Data data{.train = windows_of(stream_of(corpus.train), spec, "training"),
            .valid = windows_of(stream_of(corpus.valid), spec, "validation"),
            .test = windows_of(stream_of(corpus.test), spec, "test"),
            .classes = corpus.vocabulary,
            .chance = vocabulary,
            .learned = vocabulary / 1.5};
  if (data.train.batch_size < std::min(spec.global_batch(), data.train.count())) {
    throw Error(fmt::format("'{}' is too short for a batch of {}; lower --batch_size to {}", spec.data,
                            spec.global_batch(), data.train.batch_size));
  }
  if (corpus.distinct_share > 0.9) {
    data.notes.push_back({"unique_words",
                          fmt::format("nearly every word of '{}' is unique ({:.0f}%), so its perplexity "
                                      "means nothing: words are split at "
                                      "white space, and a text with none has one word a line; put spaces "
                                      "between its words or characters",
                                      spec.data, 100 * corpus.distinct_share),
                          true});
  }
  if (!places.data.empty())
    data.digest = digest_of({stream_of(corpus.train), stream_of(corpus.valid), stream_of(corpus.test)});
  return data;
}

std::string digest_of(const std::vector<torch::Tensor>& tensors) {
  std::string hashes;
  for (const torch::Tensor& tensor : tensors)
    hashes += io::sha256({static_cast<const char*>(tensor.data_ptr()), tensor.nbytes()});
  return io::sha256(hashes).substr(0, 12);
}

}  // namespace bench
