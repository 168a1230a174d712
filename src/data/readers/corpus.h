#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "bench/base/files.h"

namespace bench::io {

/// Three streams of word numbers.
struct Corpus {
  std::vector<int32_t> train, valid, test;
  int64_t vocabulary = 0;
  double distinct_share = 0;       // the training text's different words, over all its words
  std::vector<std::string> words;  // of a text, by their numbers
};

/// Splits at white space, and ends each line that has a word with <eos>. The training text's words are
/// numbered from the commonest, and ties by first appearance. All that do not fit into `max_vocabulary`, or
/// are not in the training text, become <unk>. With `known` words, those are the vocabulary.
Corpus tokenise(std::string_view train, std::string_view valid, std::string_view test, int64_t max_vocabulary,
                const std::vector<std::string>& known = {});

/// A folder with files named for train, valid and test; or one file, of which the last two twentieths are
/// those. Throws Error.
Corpus read_corpus(const Path& path, int64_t max_vocabulary, const std::vector<std::string>& known = {});

inline const std::vector<std::string> kTestWords = {"test", "testing"};
inline const std::vector<std::string> kValidationWords = {"val", "valid", "validation"};
/// A file's name in lower case, with each of `words` where it has train or training. None if it has neither.
std::vector<std::string> names_beside(const std::string& name, const std::vector<std::string>& words);

/// JSON or JSONL, by the file's name or its first line.
bool holds_records(const Path& path, std::string_view text);

/// For a language model's text. Throws Error if it is empty, or looks like a file of tokens.
void refuse_binary(const Path& path, std::string_view text);
inline constexpr const char* kOrTokenFile = ", or give a file of tokens a name that ends in .bin";

/// As read_text, for a text to learn from. It refuses JSON, whose syntax would be learned as words.
std::string read_prose(const Path& path, const char* otherwise = "");

inline constexpr int64_t kSyntheticTrainTokens = 929589;
/// A learnable stand-in of Penn Treebank's length: half of the words depend on the one before.
Corpus synthetic_corpus(int64_t seed, int64_t vocabulary);

}  // namespace bench::io
