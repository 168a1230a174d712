#include "data/readers/tokens.h"

#include "bench/base/text.h"
#include "bench/data/data.h"
#include "bench/results/traits.h"
#include "data/readers/corpus.h"
#include "data/readers/obtain.h"
#include "data/readers/weight_files.h"

namespace bench {
namespace {

constexpr int64_t kSyntheticWords = 65;  // as many as Tiny Shakespeare has

class WindowReader : public Reader {
 public:
  WindowReader(io::Tokens tokens, int64_t length) : tokens_(std::move(tokens)), length_(length) {}

  void read(int64_t row, int64_t /*draw*/, void* input, void* target) const override {
    std::vector<int64_t> window(length_ + 1);
    tokens_.read(row * length_, window);
    std::copy_n(window.begin(), length_, static_cast<int64_t*>(input));
    std::copy_n(window.begin() + 1, length_, static_cast<int64_t*>(target));
  }

 private:
  io::Tokens tokens_;
  int64_t length_;
};

io::Tokens held_tokens(std::vector<int32_t> tokens) {
  const auto all = std::make_shared<const std::vector<int32_t>>(std::move(tokens));
  return {std::ssize(*all), [all](int64_t first, std::span<int64_t> to) {
            std::copy_n(all->begin() + first, to.size(), to.begin());
          }};
}

io::TokenSet tokens_of(const Spec& spec, const Paths& paths) {
  const std::optional<int64_t> vocabulary = spec.parameter<int64_t>("vocab_size");
  const io::TokenOptions options{vocabulary, io::saved_vocabulary(paths.init), paths.token_bits};
  if (!paths.data.empty()) return io::read_tokens(paths.data, options);
  const io::Dataset* dataset = io::find_dataset(spec.data);
  if (dataset == nullptr) {
    io::Corpus corpus = io::synthetic_corpus(spec.seed, vocabulary.value_or(kSyntheticWords));
    return {held_tokens(std::move(corpus.train)), held_tokens(std::move(corpus.test)), corpus.vocabulary};
  }
  const auto text = [&](size_t file) {
    return io::obtain_file(*dataset, file, paths, io::Fetch::if_missing).content;
  };
  const size_t last = dataset->files.size() - 1;
  return io::byte_tokens(spec.data, text(0), last > 0 ? std::optional(text(last)) : std::nullopt, options);
}

Split token_windows(const io::Tokens& tokens, const Spec& spec, const char* part, bool needed) {
  const int64_t length = spec.parameter<int64_t>("seq_len").value();
  if (needed && tokens.count <= length) {
    throw Error(
        "'{}' is too short: its {} part has {}, and a window needs {}; give --data more, or lower --seq_len",
        spec.data, part, counted(tokens.count, "token"), with_commas(static_cast<double>(length + 1)));
  }
  const torch::Tensor shape =
      placeholder({std::max<int64_t>(0, tokens.count - 1) / length, length}, torch::kLong);
  return {.inputs = shape,
          .targets = shape,
          .batch_size = spec.global_batch(),
          .reader = std::make_shared<WindowReader>(tokens, length)};
}

}  // namespace

Data load_tokens(const Spec& spec, const Paths& paths) {
  const io::TokenSet set = tokens_of(spec, paths);
  const double guessing = std::log(static_cast<double>(set.vocabulary));
  Data data{.train = token_windows(set.train, spec, "training", true),
            .test = token_windows(set.test, spec, "test", has_test_pass(spec)),
            .classes = set.vocabulary,
            .chance = guessing,
            .learned = 0.9 * guessing,
            .tokens_per_sample = spec.parameter<int64_t>("seq_len"),
            .vocabulary = set.alphabet};
  if (!paths.data.empty()) data.digest = set.digest;
  if (!paths.data.empty()) {
    const std::string tested = has_test_pass(spec) ? "the test set is " : "a test pass would take ";
    add_note(data.notes, "test_split", "it trains on {} of {}, and {}{}", counted(set.train.count, "token"),
             set.train_name, tested, set.test_name.empty() ? "the last tenth" : set.test_name);
  }
  if (set.inferred_bits > 0)
    add_note(data.notes, "token_bits",
             "the tokens have {} bits each, going by their values; --token-bits sets that",
             set.inferred_bits);
  if (!set.alphabet.empty() && !paths.init.empty() && set.vocabulary > 256 &&
      io::saved_vocabulary(paths.init).empty()) {
    add_note(data.notes, "byte_tokens",
             "a text is read a byte a token, so weights that were trained with a tokenizer cannot make sense "
             "of it; for their own loss, give --data a .bin file of their tokens");
  }
  return data;
}

}  // namespace bench
