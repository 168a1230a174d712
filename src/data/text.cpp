#include "bench/base/text.h"

#include "bench/data/data.h"
#include "data/readers/corpus.h"
#include "data/readers/obtain.h"
#include "data/readers/weight_files.h"

namespace bench {
namespace {

io::Corpus corpus_of(const Spec& spec, const Paths& paths) {
  const int64_t most_words = spec.parameter<int64_t>("vocab_size").value();
  const std::vector<std::string> known = io::saved_vocabulary(paths.init);
  if (!paths.data.empty()) return io::read_corpus(paths.data, most_words, known);
  const io::Dataset* dataset = io::find_dataset(spec.data);
  if (dataset == nullptr) return io::synthetic_corpus(spec.seed, most_words);
  if (dataset->files.size() == 1)
    return io::read_corpus(io::obtain_file(*dataset, 0, paths, io::Fetch::if_missing).path, most_words,
                           known);
  const auto text = [&](size_t file) {
    return io::obtain_file(*dataset, file, paths, io::Fetch::if_missing).content;
  };
  return io::tokenise(text(0), text(1), text(2), most_words, known);
}

torch::Tensor stream_of(std::vector<int32_t>& tokens) {
  return torch::from_blob(tokens.data(), {std::ssize(tokens)}, torch::kInt);
}

/// With fewer rows than a batch if the words, or the limit, do not fill that many.
Split windows_of(torch::Tensor words, const Spec& spec, const char* part) {
  const int64_t window = spec.parameter<int64_t>("num_steps").value();
  const int64_t most = std::min(words.size(0) / (window + 1), spec.limit.value_or(INT64_MAX));
  const int64_t rows = std::min(spec.step_samples(), most);
  if (rows == 0) {
    throw Error(
        "'{}' is too short: its {} part has {}, split at white space, and a window needs {}; give --data a "
        "longer text, or lower --num_steps",
        spec.data, part, counted(words.size(0), "word"), window + 1);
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

Data load_text(const Spec& spec, const Paths& paths) {
  io::Corpus corpus = corpus_of(spec, paths);
  const auto vocabulary = static_cast<double>(corpus.vocabulary);
  Data data{.train = windows_of(stream_of(corpus.train), spec, "training"),
            .valid = windows_of(stream_of(corpus.valid), spec, "validation"),
            .test = windows_of(stream_of(corpus.test), spec, "test"),
            .classes = corpus.vocabulary,
            .chance = vocabulary,
            .learned = vocabulary / 1.5,
            .tokens_per_sample = spec.parameter<int64_t>("num_steps"),
            .vocabulary = std::move(corpus.words)};
  if (data.train.batch_size < std::min(spec.step_samples(), data.train.count())) {
    throw Error("'{}' is too short for a batch of {}; lower --batch_size to {}", spec.data,
                spec.step_samples(), std::max<int64_t>(1, data.train.batch_size / spec.accumulate));
  }
  if (corpus.distinct_share > 0.9) {
    add_warning(
        data.notes, "unique_words",
        "nearly every word of '{}' is unique ({:.0f}%), so its perplexity means nothing: words are split at "
        "white space, and a text with none has one word a line; put spaces between its words or characters",
        spec.data, 100 * corpus.distinct_share);
  }
  if (!paths.data.empty())
    data.digest = digest_of({stream_of(corpus.train), stream_of(corpus.valid), stream_of(corpus.test)});
  return data;
}

}  // namespace bench
