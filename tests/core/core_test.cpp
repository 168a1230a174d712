#include <cmath>

#include "bench/core/json.h"
#include "bench/core/random.h"
#include "bench/core/text.h"
#include "support/scratch.h"

namespace bench {
namespace {

TEST(Json, ASpecSurvivesTheTripToAWorker) {
  const Spec spec{
      .lr = 1.0 / 3, .steps = 5, .seed = int64_t{1} << 53, .shuffle = false, .label = "a \"b\"\n"};
  EXPECT_EQ(from_json<Request>(to_json(Request{spec})).spec, spec);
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

TEST(Text, NumbersMustBeWholeAndFinite) {
  EXPECT_EQ(parse_real("1e-3"), 0.001);
  for (const char* text : {"", "1x", "nan", "inf", "0,1", "1e999"}) EXPECT_FALSE(parse_real(text)) << text;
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
