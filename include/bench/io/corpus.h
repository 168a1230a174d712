#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "bench/io/files.h"

namespace bench::io {

/// Three streams of word numbers.
struct Corpus {
  std::vector<int32_t> train, valid, test;
  int64_t vocabulary = 0;
  double distinct_share = 0;  // the training text's different words, over all its words
};

/// Splits at white space, and ends each line that has a word with <eos>. The training text's words are
/// numbered from the commonest, and ties by first appearance. All that do not fit into `max_vocabulary`, or
/// are not in the training text, become <unk>.
Corpus tokenise(std::string_view train, std::string_view valid, std::string_view test,
                int64_t max_vocabulary);

/// A folder with files named for train, valid and test; or one file, of which the last two twentieths are
/// those. Throws Error.
Corpus read_corpus(const Path& path, int64_t max_vocabulary);

/// A learnable stand-in of Penn Treebank's length: half of the words depend on the one before.
Corpus synthetic_corpus(int64_t seed, int64_t vocabulary);

}  // namespace bench::io
