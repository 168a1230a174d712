// The examples of docs/adding-a-model.md, as they stand there.
#include "program.h"

namespace bench::cli {
namespace {

using Examples = Program;

TEST_F(Examples, AModelsOwnFlagReachesEverything) {
  scratch.write("c", "units = 5,7\n");
  ASSERT_EQ(
      shell("E=$BENCH_WITH_EXAMPLE; S='--data synthetic --device cpu --limit 256 --steps 2'; "
            "\"$E\" --model wide,lenet $S --config c --json r && \"$E\" --model wide $S --json usual && "
            "\"$E\" --help-all && \"$E\" completion bash"),
      0)
      << out;
  EXPECT_THAT(out, AllOf(HasSubstr("wide: units in the hidden layer"), HasSubstr("train--units"),
                         HasSubstr("\nunits=100\n")));
  ASSERT_EQ(saved("r").size(), 3U);
  EXPECT_EQ(saved("r")[1].model.parameters, 785 * 7 + 8 * 10);
  EXPECT_THAT(io::read_file(scratch.path("r"), 1 << 20), HasSubstr(R"("units":7,)"));

  // This build lacks the model, and still keeps its cases apart.
  ASSERT_EQ(bench("export @r --format csv"), 0);
  EXPECT_THAT(out, AllOf(HasSubstr(",input_shape,units,"), HasSubstr(",7,,,,\"cpu\""),
                         HasSubstr("\"lenet\",\"synthetic\",,,,,,,,,,,,,,,,\"cpu\"")));
  EXPECT_EQ(bench("compare @usual @r"), 2);
  EXPECT_THAT(err, HasSubstr("they differ in units"));
  EXPECT_EQ(bench("report @r @usual -o @page"), 0) << err;

  EXPECT_EQ(shell("\"$BENCH_WITH_EXAMPLE\" --model lenet --units 5"), 2);
  EXPECT_THAT(out, HasSubstr("it is for wide"));
  EXPECT_EQ(shell("\"$BENCH_WITH_EXAMPLE\" --model wide --units 0"), 2);
  EXPECT_THAT(out, HasSubstr("from 1 to 65536"));
}

TEST_F(Examples, AnImplementationIsUsedWhereItFits) {
  ASSERT_EQ(
      shell(
          "\"$BENCH_WITH_EXAMPLE\" --model lstm --data synthetic --device cpu --hidden_size 8 --num_steps 4 "
          "--dropout 0 --vocab_size 50,2000 --steps 3 --engine eager,tuned --json r"),
      0)
      << out;
  const auto runs = saved("r");
  for (size_t i = 0; i < 4; ++i)
    EXPECT_EQ(std::ranges::count(runs.at(i).optimisations, "logsumexp-loss"), i == 1) << i;
  EXPECT_THAT(runs[1].step_loss, testing::Pointwise(testing::DoubleNear(1e-4), runs[0].step_loss));
}

TEST_F(Examples, AWorkloadGetsSweepsFormatsAndComparisons) {
  ASSERT_EQ(shell("E=$BENCH_WITH_EXAMPLE; \"$E\" copy --megabytes 1,2 --json a && \"$E\" copy --megabytes 2 "
                  "--json b && "
                  "\"$E\" compare a b && \"$E\" report a b && \"$E\" --help"),
            0)
      << out;
  EXPECT_THAT(out, AllOf(testing::ContainsRegex("megabytes +copies/s"), HasSubstr("3+3"),
                         HasSubstr("missing in B"), HasSubstr("time copies in memory")));
  EXPECT_THAT(io::read_file(scratch.path("report.html"), 1 << 20), HasSubstr("copies/s by megabytes"));
}

}  // namespace

}  // namespace bench::cli
