#include "results/formats/result_file.h"

#include "bench/base/text.h"
#include "results/formats/formats.h"
#include "results/json.h"
#include "support/scratch.h"

namespace bench::report {
namespace {

// Files as released versions wrote them. They must open, whole, for ever.
const char* const kSchema1 = "fixtures/result-schema-1.json";

std::string fixture() { return io::read_file(kSchema1, 1 << 20); }

TEST(ResultFile, Schema1OpensWhole) {
  const ResultFile file = ResultFile::read(kSchema1);
  ASSERT_EQ(file.runs().size(), 2U);
  const Result& run = file.runs()[1];
  EXPECT_EQ(run.spec.engine, "tuned");
  EXPECT_EQ(run.spec.label, "größe");
  EXPECT_EQ(run.step_loss.size(), 4U);
  EXPECT_EQ(run.layers.at(1).name, "conv1+relu1+pool1");
  EXPECT_EQ(run.model.flops_per_sample, 2263920);
  const std::string epoch = to_json(run.epochs.at(0));
  EXPECT_THAT(fixture(), HasSubstr(epoch.substr(0, epoch.find(",\"comm_s\"")) + "}"))
      << "all the keys that it has";
  EXPECT_EQ(file.json(), fixture());
  for (const std::string& format : format_names())
    EXPECT_THAT(lower(render(file, format)), HasSubstr("lenet")) << format;
}

TEST(ResultFile, OpensAfterWindowsOrANewerVersionHasBeenAtIt) {
  const Scratch scratch;
  const std::string ascii = replace_all(fixture(), "größe", "size");
  const std::string expected = csv(ResultFile::read(scratch.write("r", ascii)).runs());
  std::string utf16 = "\xff\xfe";
  for (const char letter : replace_all(ascii, "\n", "\r\n")) utf16 += {letter, '\0'};
  const std::string extended = replace_all(replace_all(ascii, "\"spec\":{", "\"spec\":{\"new\":[1],"),
                                           "\"runs\"", "\"later\":2,\"runs\"");
  for (const std::string& text : {"\xef\xbb\xbf" + ascii, utf16, extended}) {
    EXPECT_EQ(csv(ResultFile::read(scratch.write("r", text)).runs()), expected);
  }
  EXPECT_EQ(ResultFile::read(scratch.path("r")).json(), extended) << "unknown keys are kept";
}

TEST(ResultFile, SaysWhyItCannotBeUsed) {
  const Scratch scratch;
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "is empty"},
      {fixture().substr(0, 900), "is truncated"},
      {"epoch,loss\n1,2\n", "not a JSON object"},
      {R"({"benchmarks": []})", "not a bench result file"},
      {"[1]", "not a bench result file"},
      {R"({"schema": 2})", "update bench"},
      {R"({"schema": 1, "tool": {}, "runs": [{}]})", "a run has no \"status\""},
      {replace_all(fixture(), "\"seed\":0", "\"seed\":\"0\""), "\"seed\" is not a whole number"},
      {"{\"a\":" + std::string(100000, '['), "nested too deeply"}};
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(error_of([&, content = text] { ResultFile::read(scratch.write("r", content)); }),
                HasSubstr(cause));
  }
}

TEST(ResultFile, HoldsNoHomePath) {
  const ScopedVariable home("HOME", "/home/ada");
  ResultFile file;
  file.add({.notes = {{"failed", "cannot write '/home/ada/w'"}}});
  EXPECT_THAT(file.json(), HasSubstr("write 'w'"));
}

TEST(Summaries, AreTheRunsWithoutTheirSeries) {
  Result run{
      .spec = {.label = R"("step_ms":[ ])"}, .epochs = {{1}, {2}}, .step_loss = {1, 2}, .step_ms = {3}};
  run.notes = {{"kept", "]"}};
  ResultFile file;
  file.add(run);
  file.add(run);
  const std::vector<Result> read = summaries_from_text(file.json(), "r").runs();
  run.epochs.clear();
  run.step_loss = run.step_ms = {};
  ASSERT_EQ(read.size(), 2U);
  EXPECT_EQ(to_json(read[1]), to_json(run));
  const std::string whole = file.json();
  EXPECT_THAT(error_of([&] { summaries_from_text(whole.substr(0, whole.find("1.0,2.0") + 2), "r"); }),
              HasSubstr("truncated"));
}

}  // namespace
}  // namespace bench::report
