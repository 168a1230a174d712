#include <cmath>

#include "base/random.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "results/json.h"
#include "support/scratch.h"

namespace bench {
namespace {

TEST(Json, EveryFieldOfASpecSurvivesTheTripToAWorker) {
  // No member is named, so one that is added makes this list fail to compile, or be out of step.
  const Spec spec{"c",
                  "m",
                  "d",
                  "md",
                  "dd",
                  DeviceId::gpu(1),
                  "tuned",
                  Precision::bf16,
                  "adam",
                  1.0 / 3,
                  2,
                  18,
                  Checkpointing::on,
                  19,
                  WeightType::bf16,
                  3,
                  4,
                  5,
                  "weak",
                  true,
                  ShardMode::full,
                  WeightType::bf16,
                  6,
                  7,
                  8,
                  0.5,
                  9,
                  10,
                  int64_t{1} << 53,
                  false,
                  "i",
                  11.5,
                  "1",
                  "a \"b\"\n",
                  {{"preset", "p"},
                   {"hidden_size", 12},
                   {"num_steps", 13},
                   {"num_layers", 14},
                   {"dropout", 0.25},
                   {"init_scale", 1.0},
                   {"vocab_size", 15},
                   {"width", 16},
                   {"depth", 17},
                   {"activation", "tanh"},
                   {"input_shape", "3x4"},
                   {"method", "simd"},
                   {"window_begin", 18},
                   {"window_end", 19},
                   {"units", 20},
                   {"gain", 2.0},
                   {"norm", "rms"}}};
  const std::vector<Field> defaults = fields_of(Spec());
  for (const Field& field : fields_of(spec)) {
    const auto usual = std::ranges::find(defaults, field.name, &Field::name);
    EXPECT_NE(field.value, usual != defaults.end() ? usual->value : Value())
        << field.name << " proves nothing";
  }
  const Request request{.spec = spec, .options = {{"limit_s", 2.0}, {"on", true}}};
  EXPECT_EQ(from_json<Request>(to_json(request)).spec, spec);
  EXPECT_EQ(from_json<Request>(to_json(request)).options, request.options);
}

TEST(Json, OnlyTheKeysThatASpecListsAreParameters) {
  EXPECT_EQ(
      from_json<Spec>(
          R"({"units": 5, "later": 1, "width": 8.0, "seed": 1, "parameters": ["units", "seed", "gone"]})")
          .parameters,
      (Values{{"units", 5}, {"width", 8}}));
  EXPECT_THAT(to_json(Spec{.parameters = {{"width", 8}}}), Not(HasSubstr("parameters")));
  EXPECT_EQ(error_of([] { from_json<Spec>(R"({"=1+1": 5, "parameters": ["=1+1"]})"); }),
            "\"parameters\" is not a list of names");
  EXPECT_EQ(error_of([] { from_json<Spec>(R"({"width": "8"})"); }), "\"width\" is not a whole number");
}

TEST(Json, WhatIsAbsentOrNotFiniteIsNull) {
  const Result result{.epochs = {{.train_loss = NAN}}, .step_loss = {1.5, INFINITY}};
  const std::string text = to_json(result);
  EXPECT_THAT(
      text, AllOf(HasSubstr(R"("train_loss":null)"), HasSubstr(R"("test_s":null)"), HasSubstr("[1.5,null]")));
  EXPECT_TRUE(std::isnan(from_json<Result>(text).step_loss.at(1)));
}

TEST(Json, NamesAKeyOfTheWrongType) {
  EXPECT_EQ(from_json<Spec>(R"({"batch_size": 64.0, "unknown": 1})").batch_size, 64);
  EXPECT_EQ(error_of([] { from_json<Spec>(R"({"batch_size": "64"})"); }),
            "\"batch_size\" is not a whole number");
}

TEST(Text, PrintableDisarmsTerminalControlsAndKeepsLanguage) {
  EXPECT_EQ(printable("größe 日本\x1b[2J\n\xff\xc2\x9b"), "größe 日本\\x1b[2J\\x0a\\xff\\xc2\\x9b");
}

TEST(Text, ColumnsAreATerminals) {
  EXPECT_EQ(column_count("a日本e\u0301"), 6U);
  EXPECT_EQ(character_count("a日本e\u0301"), 5U);
  EXPECT_EQ(fitted("a日本", 4), "a日 ");
  EXPECT_EQ(fitted("a日本", 6), "a日本 ");
  EXPECT_EQ(printable("\xed\xa0\x80"), "\\xed\\xa0\\x80") << "half of a surrogate pair is no character";
}

TEST(Text, WrapsBetweenWordsAndKeepsANumberWithItsUnit) {
  EXPECT_EQ(wrapped("it reads at 614 MB/s, so try --time 5\nshort\n", 16),
            "it reads at\n  614 MB/s, so\n  try --time 5\nshort\n");
  EXPECT_EQ(wrapped("  ok  one two three four", 18), "  ok  one two\n      three four");
  EXPECT_EQ(wrapped("see /a/long/path/that/stays now", 10), "see\n/a/long/path/that/stays\n  now");
  EXPECT_EQ(wrapped("日本 日本 日本", 10), "日本 日本\n  日本");
}

TEST(Text, ThreeDigitsAreRoundedOnce) {
  EXPECT_EQ(join(mapped(std::vector{0.0, 0.012345, 9.996, 99.96, 12349.0, 402500.1}, three_digits), " "),
            "0 0.0123 10.0 100 12,300 403,000");
}

TEST(Json, DepthIsCountedOutsideStrings) {
  EXPECT_FALSE(nests_deeper(R"([{"a":"[[[\"["},[1]])", 2));
  EXPECT_TRUE(nests_deeper(R"([1,{"a":[]}])", 2));
  EXPECT_TRUE(nests_deeper(std::string(1'000'000, '['), 100));
}

TEST(Json, EveryDeviceKeepsItsNameAndOthersAreRefused) {
  for (const char* name : {"cpu", "host", "cuda", "cuda:3", "cuda:0+12"})
    EXPECT_EQ(to_string(from_json<Spec>(fmt::format(R"({{"device":"{}"}})", name)).device), name);
  for (const char* name : {"", "cuda:", "cuda:0+", "cuda:-1", "cpu:0", "<b>"})
    EXPECT_THROW(from_json<Spec>(fmt::format(R"({{"device":"{}"}})", name)), Error) << name;
}

TEST(Text, NumbersMustBeWholeAndFinite) {
  EXPECT_EQ(parse_real("1e-3"), 0.001);
  for (const char* text : {"", "1x", "nan", "inf", "0,1", "1e999", "+-5"})
    EXPECT_FALSE(parse_real(text)) << text;
  EXPECT_FALSE(parse_integer("99999999999999999999"));
  EXPECT_EQ(with_commas(1234567.8), "1,234,568");
  EXPECT_EQ(with_commas(49.26), "49.3");
}

TEST(Random, IsSplitMix64) {
  Random random(0, 0);  // the published sequence for a state of 0
  EXPECT_EQ(random.bits(), 0xe220a8397b1dcdafU);
  EXPECT_EQ(random.bits(), 0x6e789e6aa1b965f4U);
}

}  // namespace
}  // namespace bench
