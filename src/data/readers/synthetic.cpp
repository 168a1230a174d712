// Each class is a pattern of dots, of which a sample shows a random half. One label in ten is drawn at
// random, so the best accuracy is 91%. A denser or cleaner task makes the default learning rate overshoot, or
// drives the gradients so near to zero that arithmetic on them slows down.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/random.h"
#include "bench/data/images.h"
#include "corpus.h"

namespace bench::io {
namespace {

constexpr int64_t kSide = 28;
constexpr int64_t kMargin = 4;
constexpr int64_t kClasses = 10;
constexpr uint64_t kStreams = uint64_t{1} << 62U;  // clear of the epochs' streams

using Patterns = std::array<std::array<int64_t, 20>, kClasses>;

Images draw(const Patterns& patterns, Random random, int64_t count) {
  Images images{kSide, kSide, std::string(count * kSide * kSide, '\0'), std::vector<int32_t>(count)};
  for (int64_t sample = 0; sample < count; ++sample) {
    const int64_t chosen = random.below(kClasses);
    images.labels[sample] = static_cast<int32_t>(random.below(10) == 0 ? random.below(kClasses) : chosen);
    for (const int64_t dot : patterns[chosen]) {
      // Shades differ so that pooling seldom meets a tie.
      if (random.below(2) == 0)
        images.pixels[sample * kSide * kSide + dot] = static_cast<char>(255 - random.below(32));
    }
  }
  return images;
}

/// Noise over a class's 4 x 4 blocks of colour.
Images paint(int64_t seed, Random random, int64_t side, int64_t count) {
  constexpr int64_t kBlocks = 4;
  Images images{side, side, std::string(count * 3 * side * side, '\0'), std::vector<int32_t>(count), 3};
  char* pixel = images.pixels.data();
  for (int32_t& label : images.labels) {
    const int64_t chosen = random.below(kClasses);
    label = static_cast<int32_t>(random.below(10) == 0 ? random.below(kClasses) : chosen);
    Random pattern(seed, kStreams + 3 + chosen);
    std::array<uint64_t, 3 * kBlocks * kBlocks> shades{};
    for (uint64_t& shade : shades) shade = pattern.bits() % 128;
    for (int64_t row = 0; row < 3 * side; ++row) {
      for (int64_t column = 0; column < side; ++column)
        *pixel++ = static_cast<char>(shades[row * kBlocks / side * kBlocks + column * kBlocks / side] +
                                     random.bits() % 128);
    }
  }
  return images;
}

}  // namespace

ImageSet synthetic_pictures(int64_t seed, int64_t side, int64_t limit) {
  const int64_t count = std::clamp<int64_t>((int64_t{40} << 20) / (3 * side * side), 16, 4096);
  return {paint(seed, Random(seed, kStreams + 1), side, std::min(limit, count)),
          paint(seed, Random(seed, kStreams + 2), side, std::min(limit, count / 4)), kClasses};
}

ImageSet synthetic_images(int64_t seed, int64_t limit) {
  Random random(seed, kStreams);
  Patterns patterns{};
  for (auto& pattern : patterns) {
    for (int64_t& dot : pattern) {
      const int64_t row = kMargin + random.below(kSide - 2 * kMargin);
      dot = row * kSide + kMargin + random.below(kSide - 2 * kMargin);
    }
  }
  return {draw(patterns, Random(seed, kStreams + 1), std::min(limit, kSyntheticTrainImages)),
          draw(patterns, Random(seed, kStreams + 2), std::min<int64_t>(limit, 10000)), kClasses};
}

Corpus synthetic_corpus(int64_t seed, int64_t vocabulary) {
  Random random(seed, kStreams);
  const auto common_word = [&] {  // Zipf's law
    const double exponent = static_cast<double>(random.below(1 << 20)) / (1 << 20);
    return static_cast<int32_t>(std::pow(static_cast<double>(vocabulary + 1), exponent)) - 1;
  };
  std::vector<std::array<int32_t, 2>> followers(vocabulary);
  for (auto& pair : followers) pair = {common_word(), common_word()};
  const auto write = [&](size_t count) {
    std::vector<int32_t> tokens = {0};
    while (tokens.size() < count)
      tokens.push_back(random.below(2) == 0 ? common_word() : followers[tokens.back()].at(random.below(2)));
    return tokens;
  };
  return {write(kSyntheticTrainTokens), write(73760), write(82430), vocabulary};
}

}  // namespace bench::io
