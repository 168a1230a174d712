#include "data/readers/tokens.h"

#include <numeric>

#include "base/host/host.h"
#include "data/readers/corpus.h"
#include "support/scratch.h"

namespace bench::io {
namespace {

using testing::ElementsAre;

template <class Number>
std::string packed(const std::vector<Number>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

/// The tokens 1 to `count`.
template <class Number = uint16_t>
std::string rising(size_t count) {
  std::vector<Number> tokens(count);
  std::iota(tokens.begin(), tokens.end(), 1);
  return packed(tokens);
}

std::string llmc_header(int32_t count, int32_t version = 1, int32_t magic = 20240520) {
  std::vector<int32_t> header = {magic, version, count};
  header.resize(256);
  return packed(header);
}

std::string npy(const std::string& type, int count) {
  const std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({},), }}\n", type, count);
  return "\x93NUMPY" + packed<uint16_t>({1, static_cast<uint16_t>(header.size())}) + header;
}

std::vector<int64_t> all_of(const Tokens& tokens) {
  std::vector<int64_t> all(tokens.count);
  tokens.read(0, all);
  return all;
}

TEST(TokenFiles, AreTheSameBareOrAfterAHeaderAndEndWithTheTestTenth) {
  const Scratch folder;
  const TokenSet bare = read_tokens(folder.write("bare.bin", rising(20)), {});
  const TokenSet headed = read_tokens(folder.write("HEADED.BIN", llmc_header(20) + rising(20)), {500});
  EXPECT_EQ(bare.vocabulary, 21);
  EXPECT_EQ(headed.vocabulary, 500);
  EXPECT_EQ(bare.train.count, 18);
  EXPECT_EQ(all_of(headed.train), all_of(bare.train));
  EXPECT_THAT(all_of(headed.test), ElementsAre(19, 20));
  EXPECT_EQ(headed.digest, bare.digest);
  EXPECT_NE(read_tokens(folder.write("other.bin", rising(19) + rising(1)), {}).digest, bare.digest);
}

TEST(TokenFiles, AreTestedOnTheFileBesideThem) {
  for (const auto& [train, test] : {std::pair("train.bin", "val.bin"),
                                    {"web_train_000001.bin", "web_val_000000.bin"},
                                    {"Train.bin", "TEST.bin"}}) {
    const Scratch folder;
    folder.write(test, rising(3));
    for (const std::string& path : {folder.write(train, rising(20)), folder.path()}) {
      const TokenSet set = read_tokens(path, {});
      EXPECT_EQ(set.train.count, 20) << path;
      EXPECT_THAT(all_of(set.test), ElementsAre(1, 2, 3));
    }
  }
}

TEST(TokenFiles, ATokenBeyondTheVocabularyIsRefusedWithItsPosition) {
  const Scratch folder;
  const std::string path = folder.write("t.bin", llmc_header(100) + rising(100));
  const auto named = HasSubstr("the token 95 at position 94");
  EXPECT_THAT(error_of([&] { read_tokens(path, {95}); }), named);
  const TokenSet set = read_tokens(path, {.vocabulary = 95, .scanned = 10});
  EXPECT_EQ(all_of(set.train).back(), 90);
  EXPECT_THAT(error_of([&] { all_of(set.test); }), named);
}

TEST(TokenFiles, WhatIsNoTokensIsRefusedByName) {
  const Scratch folder;
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "has no tokens"},
      {rising(20) + "x", "no whole number of 16-bit tokens"},
      {"\x93NUMPY" + rising(20), "damaged NumPy header"},
      {npy("<f4", 20) + rising<float>(20), "something else than little-endian integers"},
      {npy(">u2", 20) + rising(20), "something else than little-endian integers"},
      {npy("<u2", 30) + rising(20), "20 tokens where its header says 30"},
      {npy("<i8", 1) + packed<int64_t>({-100}), "the token -100 at position 0"},
      {"<html>log in</html>\n", "web page"},
      {llmc_header(30) + rising(20), "20 tokens where its header says 30"},
      {llmc_header(20).substr(0, 100), "cut short"},
      {llmc_header(20, 2) + rising(20), "version 2"}};
  for (const auto& [content, cause] : cases) {
    const std::string path = folder.write("t.bin", content);
    EXPECT_THAT(error_of([&] { read_tokens(path, {}); }), HasSubstr(cause));
  }
  EXPECT_THAT(error_of([&] { read_tokens(folder.write("t.dat", rising(20)), {}); }),
              HasSubstr("ends in .bin"));
}

TEST(TokenFiles, OfEveryWidthGiveTheSameTokens) {
  std::vector<int64_t> words(1000);
  for (int64_t i = 0; i < 1000; ++i) words[i] = i % 10 == 0 ? 128'000 : i * i % 5000;
  const std::string wide = packed(std::vector<uint32_t>(words.begin(), words.end()));
  const Scratch folder;
  for (const auto& [name, content] : {std::pair("a.bin", wide),
                                      {"b.bin", packed(words)},
                                      {"c.bin", llmc_header(1000, 7, 20240801) + wide},
                                      {"d.npy", npy("<u4", 1000) + wide},
                                      {"e.NPY", npy("<i8", 1000) + packed(words)}}) {
    const TokenSet set = read_tokens(folder.write(name, content), {});
    EXPECT_EQ(all_of(set.train), std::vector(words.begin(), words.begin() + 900)) << name;
    EXPECT_EQ(set.vocabulary, 128'001);
  }
  EXPECT_EQ(read_tokens(folder.path("a.bin"), {.bits = 16}).train.count, 1800);
  EXPECT_EQ(read_tokens(folder.write("few.bin", rising<int32_t>(10)), {.bits = 32}).train.count, 9);
  EXPECT_THAT(error_of([&] { read_tokens(folder.path("c.bin"), {.bits = 16}); }), HasSubstr("have 32 bits"));
  std::vector<uint16_t> bases(1000);  // four letters, with a mark before each hundred
  for (size_t i = 0; i < bases.size(); ++i) bases[i] = i % 20 == 0 ? 500 : i * i / 7 % 4;
  EXPECT_EQ(read_tokens(folder.write("dna.bin", packed(bases)), {}).train.count, 900);
}

TEST(TokenFiles, ShardsAreOneStreamInTheOrderOfTheirNumbers) {
  const Scratch folder;
  folder.write("web_train_10.bin", llmc_header(2) + packed<uint16_t>({5, 6}));
  folder.write("web_train_2.bin", llmc_header(1) + packed<uint16_t>({4}));
  folder.write("web_train_1.bin", llmc_header(3) + rising(3));
  folder.write("web_val_0.bin", llmc_header(2) + rising(2));
  const TokenSet set = read_tokens(folder.path(), {});
  EXPECT_THAT(all_of(set.train), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(all_of(set.train.part(2, 3)), ElementsAre(3, 4, 5));
  EXPECT_EQ(set.test_name, "'web_val_0.bin'");
  folder.write("code_train_1.bin", rising(3));
  EXPECT_THAT(error_of([&] { read_tokens(folder.path(), {}); }), HasSubstr("not shards of one set"));
}

TEST(TokenFiles, AreNotTestedOnAFileThatIsOnlyNamedAlike) {
  for (const auto& [train, other] : {std::pair("train_en.bin", "val_de.bin"),
                                     {"train.txt", "values.txt"},
                                     {"train.bin", "test_old.bin"},
                                     {"train_2023.bin", "val_2024.bin"}}) {
    const Scratch folder;
    folder.write(other, "abcd");
    const TokenSet set = read_tokens(folder.write(train, std::string(40, 'a')), {});
    EXPECT_EQ(set.test_name, "") << train;
    EXPECT_EQ(set.train.count, 9 * set.test.count);
  }
}

TEST(TokenFiles, OneThatIsCutDuringTheRunIsNamed) {
  const Scratch folder;
  const TokenSet set = read_tokens(folder.write("t.bin", rising(9000)), {});
  std::filesystem::resize_file(folder.path("t.bin"), 10);
  EXPECT_THAT(error_of([&] { all_of(set.train); }), HasSubstr("'t.bin' was cut short during the run"));
}

TEST(Texts, JsonRecordsAreRefusedUnderAnyName) {
  const Scratch folder;
  for (const std::string& path :
       {folder.write("chat.JSONL", "[1]\n"), folder.write("chat.txt", "\n{\"text\": \"a\"}\n{}\n")}) {
    EXPECT_THAT(error_of([&] { read_tokens(path, {}); }), HasSubstr("holds JSON records"));
    EXPECT_THAT(error_of([&] { read_corpus(path, 9); }), HasSubstr("holds JSON records"));
  }
  EXPECT_EQ(read_tokens(folder.write("play.txt", "{Enter} a\n"), {}).train.count, 9);
}

TEST(ByteTokens, KeepTheNumbersThatWeightsLearned) {
  const TokenOptions trained{.vocabulary = 4, .alphabet = {"b", "c", "d"}};
  const TokenSet set = byte_tokens("t", "dab", "d", trained);
  EXPECT_THAT(all_of(set.train), ElementsAre(2, 3, 0));
  EXPECT_THAT(set.alphabet, ElementsAre("b", "c", "d", "a"));
  EXPECT_THAT(error_of([&] { byte_tokens("t", "abz", {}, trained); }), HasSubstr("has the byte 'z'"));
}

TEST(TokenFiles, ALargeOneIsNotHeld) {
  const Scratch folder;
  const std::string path = folder.write("t.bin", rising(20));
  std::filesystem::resize_file(path, int64_t{20} << 30);  // without taking the space
  const int64_t before = peak_resident_bytes();
  const TokenSet set = read_tokens(path, {.vocabulary = 50, .scanned = 1 << 20});
  std::vector<int64_t> window(1025);
  for (int64_t first = 0; first < set.train.count - 1025; first += 1 << 20) set.train.read(first, window);
  EXPECT_EQ(set.train.count + set.test.count, int64_t{10} << 30);
  EXPECT_LT(peak_resident_bytes() - before, 16 << 20);
}

TEST(ByteTokens, AreNumberedInTheBytesOrder) {
  const TokenSet set = byte_tokens("t", "ba\xff b", "ca", {});
  EXPECT_EQ(set.vocabulary, 5);
  EXPECT_THAT(all_of(set.train), ElementsAre(2, 1, 4, 0, 2));
  EXPECT_THAT(all_of(set.test), ElementsAre(3, 1));
  EXPECT_THAT(error_of([] { byte_tokens("t", "abcd", {}, {3}); }), HasSubstr("4 different bytes"));
}

}  // namespace
}  // namespace bench::io
