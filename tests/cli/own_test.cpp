// The user's own model and the user's own command, from a shell.
#include "bench/workloads/command/metric.h"
#include "program.h"
#include "support/export.h"

namespace bench::cli {
namespace {

using OwnModel = Program;
using OwnCommand = Program;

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

TEST(FigurePattern, ReadsTheLastMatchAsPeoplePrintIt) {
  const FigurePattern pattern(R"((\S+) it/s)");
  for (const auto& [output, figure] :
       std::map<std::string, double>{{"1,234.5 it/s\n", 1234.5},
                                     {"1.2e3 it/s", 1200},
                                     {"+1.5E-2 it/s\r\n", 0.015},
                                     {".5 it/s", 0.5},
                                     {"12,345,678 it/s", 12345678},
                                     {"1 it/s and 2 it/s\ndone\n\n", 2},
                                     {"\r 10%| ? it/s\r 50%| 7 it/s\r100%| 8.25 it/s\r", 8.25},
                                     {"\x1b[1;32m42\x1b[0m it/s\xff\n", 42},
                                     {std::string(5'000'000, 'x') + " 9 it/s", 9}})
    EXPECT_EQ(pattern.last_figure(output), figure) << output.substr(0, 80);
  EXPECT_EQ(pattern.last_figure("nothing\n"), std::nullopt);
  EXPECT_EQ(FigurePattern(R"(took ([\d.,]+))").last_figure("it took 2.5."), 2.5);
  EXPECT_EQ(FigurePattern(R"(^\d+,(\d+)$)").last_figure("epoch,speed\n3,120\n"), 120);
}

TEST(FigurePattern, RefusesWhatWouldBeAWrongNumber) {
  for (const char* caught :
       {"1,5", "1.234,5", "0,123", "12,34,567", "1.2k", "0", "-3", "nan", "inf", "1e999", "1e-320"})
    EXPECT_THAT(error_of([&] { FigurePattern(R"((\S+) it/s)").last_figure(caught + std::string(" it/s")); }),
                HasSubstr("a number above 0"))
        << caught;
  for (const auto& [pattern, output] :
       std::vector<std::pair<std::string, std::string>>{{R"(([\d.]+) it/s)", "1,234.5 it/s"},
                                                        {R"(([\d.]+) it/s)", "1.2e+3 it/s"},
                                                        {R"((\d+) it/s)", "12.5 it/s"},
                                                        {R"(speed ([\d.]+))", "speed 1,234"},
                                                        {R"(speed ([\d.]+))", "speed 1.2e3"},
                                                        {R"(speed.*(\d+))", "speed 125"},
                                                        {R"(([\d.]+) it/s)", "12,5 it/s"},
                                                        {R"(loss.*?([\d.]+))", "loss -0.9"},
                                                        {R"(^([\d.]+))", "1.2k"}})
    EXPECT_THAT(error_of([&, text = pattern, printed = output] { FigurePattern(text).last_figure(printed); }),
                HasSubstr("only part of a number"))
        << output;
  EXPECT_THAT(error_of([] { FigurePattern(R"(([\d.]+)it/s)").last_figure("2.0it/s\r1.9s/it\n"); }),
              HasSubstr("stale"));
  EXPECT_THAT(error_of([] { FigurePattern("speed").last_figure(""); }), HasSubstr("no group"));
  EXPECT_THAT(error_of([] { FigurePattern("(?P<x>.)").last_figure(""); }),
              HasSubstr("not a regular expression"));
}

TEST_F(OwnCommand, TheGateGoesByTheFigureInEitherDirection) {
  scratch.write("say",
                "echo \"$1\" >>order; printf 'speed %s.%s\\r' \"$1\" \"$(wc -l <order)\" >/dev/stderr\n");
  const std::string ab =
      R"(./bench ab 'sh say 1,000 --json' 'sh say 800' --metric 'speed (\S+)' --fail-slower 5% --quiet)";
  EXPECT_EQ(shell(ab + " --json-a a.json --json-b b.json; status=$?; head -4 order | xargs; exit $status"), 3)
      << out;
  EXPECT_THAT(out, AllOf(HasSubstr("A figure"), HasSubstr("0.800"), HasSubstr("Gate failed"),
                         HasSubstr("1,000 800 800 1,000")));
  EXPECT_EQ(runs_in(scratch.path("a.json")).at(0).summary.figure, 1000.1);
  EXPECT_EQ(shell("./bench compare a.json b.json --fail-slower 5%"), 3) << out;
  EXPECT_EQ(
      shell("./bench report a.json b.json -o page.html && grep -c 'a.* is 1.25x as fast as b' page.html"), 0)
      << out;
  EXPECT_EQ(
      shell("for f in text csv markdown github classic; do ./bench export a.json --format $f || exit; done"),
      0)
      << out;
  EXPECT_THAT(out, Not(HasSubstr("GPU")));
  EXPECT_EQ(shell(ab + " --lower-is-better --json-b lower.json"), 0) << out;
  EXPECT_THAT(out, AllOf(HasSubstr("A/B"), HasSubstr("1,000"), HasSubstr("1.250"), HasSubstr("faster")));
  EXPECT_EQ(shell("./bench compare b.json lower.json"), 2) << out;
}

TEST_F(OwnCommand, BenchsOwnCommandsKeepTheirInput) {
  scratch.write("c.ini", "model = lenet\ndata = synthetic\nlimit = 8\nsteps = 1\nwarmup = 0\ndevice = cpu\n");
  EXPECT_EQ(shell("c='./bench --config /dev/stdin'; ./bench ab \"$c\" \"$c\" --budget 0.01 <c.ini"), 0)
      << out;
  EXPECT_THAT(out, HasSubstr("lenet synthetic"));
}

TEST_F(OwnCommand, WallIsTheWholeProcess) {
  EXPECT_EQ(
      shell(
          "./bench ab true \"sh -c 'exec >&- 2>&-; sleep 0.2'\" --metric Wall --budget 0.1 --json-b b.json"),
      0)
      << out;
  EXPECT_THAT(out, HasSubstr("B seconds"));
  const Summary summary = runs_in(scratch.path("b.json")).at(0).summary;
  EXPECT_GT(summary.figure, 0.19);
  EXPECT_DOUBLE_EQ(*summary.samples_per_s, 1 / *summary.figure);
}

TEST_F(OwnCommand, AFailureAHangOrNoMatchShowsTheEndOfTheOutputAndLeavesNoChild) {
  scratch.write(
      "go",
      "setsid sleep 1000 & echo $! >child; seq 100; printf 'last \\033]0;x\\a words\\n'; eval \"$1\"\n");
  for (const auto& [ending, status, expected] : std::vector<std::tuple<std::string, int, std::string>>{
           {"exit 7", 1, "ended with status 7"},
           {"read line", 1, "ended with status 1"},
           {"trap : TERM; sleep 1000", 1, "still running after 1 s"},
           {"exec >&- 2>&-; sleep 1000", 1, "still running after 1 s"},
           {"true", 2, "printed no line that --metric matches"}}) {
    EXPECT_EQ(shell(fmt::format(
                  "./bench ab 'echo speed 1' \"sh go '{}'\" --metric 'speed (.*)' --timeout 1; status=$?; "
                  "kill -0 $(cat child) 2>/dev/null && echo survived; exit $status",
                  ending)),
              status)
        << out;
    EXPECT_THAT(out, AllOf(HasSubstr(expected), HasSubstr("| 100\n"), HasSubstr(" words\n"),
                           Not(HasSubstr("| 50\n")), Not(HasSubstr("\033")), Not(HasSubstr("survived"))));
  }
  EXPECT_EQ(shell("./bench ab yes true --metric wall --timeout 0.3"), 1);
  EXPECT_EQ(shell("./bench ab 'true; touch x' true --metric wall"), 2);
  EXPECT_EQ(shell("./bench ab true true --lower-is-better"), 2);
  EXPECT_EQ(shell("./bench ab true true"), 2);
  EXPECT_THAT(out, HasSubstr("needs --metric"));
}

}  // namespace
}  // namespace bench::cli
