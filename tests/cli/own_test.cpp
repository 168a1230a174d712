// The user's own model, from a shell.
#include "program.h"
#include "support/export.h"

namespace bench::cli {
namespace {

using OwnModel = Program;

std::vector<Result> runs_in(const std::string& path) { return report::ResultFile::read(path).runs(); }

TEST_F(OwnModel, ADynamicBatchSweepsAndAFixedOneSaysHowToExport) {
  scratch.write("any.PT2", zipped(exported_classifier()));
  scratch.write("six.pt2", zipped(exported_classifier(6)));
  Records bounded = exported_classifier();
  bounded["models/model.json"] = replace_all(bounded["models/model.json"], R"("min_val":2,"max_val":null)",
                                             R"("min_val":3,"max_val":8)");
  scratch.write("some.pt2", zipped(bounded));
  const std::string brief = "./bench --device cpu --steps 1 --warmup 0 --model ";
  ASSERT_EQ(
      shell(brief + "any.PT2 --batch_size 1,5 --json a.json && " + brief + "six.pt2,some.pt2 --json b.json"),
      0)
      << out;
  EXPECT_THAT(out, HasSubstr("Fastest: "));
  const auto samples = [&](const char* file) {
    return mapped(runs_in(scratch.path(file)), [](const Result& run) { return run.summary.samples; });
  };
  EXPECT_THAT(samples("a.json"), testing::ElementsAre(1, 5));
  EXPECT_THAT(samples("b.json"), testing::ElementsAre(6, 4));
  for (const auto& [flags, expected] : std::map<std::string, std::string>{
           {"six.pt2 --batch_size 8",
            "only batches of 6; for another --batch_size, export it from an example of two samples or more, "
            "with {0: torch.export.Dim.DYNAMIC}"},
           {"six.pt2 --batch_size max", "only batches of 6"},
           {"six.pt2 --limit 5", "5 samples are too few"},
           {"some.pt2 --batch_size 9", "only batches of 3 to 8"},
           {"some.pt2 --batch_size 2", "only batches of 3 to 8"},
           {"any.PT2 --batch-dim 4", "no input with samples along dimension 4"},
           {"lenet --loss mse", "it is for a torch.export archive"}}) {
    EXPECT_EQ(shell(brief + flags), 2) << flags;
    EXPECT_THAT(out, HasSubstr(expected));
  }
}

}  // namespace
}  // namespace bench::cli
