#include <gtest/gtest.h>

#include <array>

#include "base/random.h"
#include "parsers.h"

namespace bench::fuzz {
namespace {

std::string mutated(std::string bytes, Random& random) {
  constexpr std::array kPieces = {
      "0",  "-1",   "1e308",   "99999999999999999999", "\xff\xff\xff\xff", ",", ":", "\n",
      "\"", "null", "<script>"};
  for (int64_t edits = 1 + random.below(3); edits > 0; --edits) {
    const size_t at = random.below(std::ssize(bytes) + 1);
    const size_t digit = bytes.find_first_of("0123456789", at);
    const int64_t kind = random.below(8);
    if (kind == 0) bytes.resize(at);
    if (kind == 1) bytes.erase(at, random.below(8));
    if (kind == 2 || kind == 3) bytes.replace(at, 1, 1, static_cast<char>(random.bits()));
    if (kind == 4) bytes.insert(at, kPieces.at(random.below(kPieces.size())));
    if (kind > 4 && digit != std::string::npos) bytes.replace(digit, 1, kPieces.at(random.below(4)));
  }
  return bytes;
}

TEST(Parsers, AcceptOrRefuseWhateverIsDoneToASoundInput) {
  for (const Parser& parser : parsers()) {
    ASSERT_TRUE(feed(parser, parser.sample)) << parser.name;
    Random random(0, 0);
    int accepted = 0;
    for (int round = 0; round < 2000; ++round) {
      const std::string bytes = mutated(parser.sample, random);
      ASSERT_NO_THROW(accepted += feed(parser, bytes) ? 1 : 0) << parser.name << ": " << bytes;
    }
    EXPECT_GT(accepted, 20) << parser.name << ": the mutations never get past its first check";
  }
}

}  // namespace
}  // namespace bench::fuzz
