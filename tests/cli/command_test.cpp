// The user's own command under `bench ab --metric`.
#include "cli/contender.h"
#include "program.h"
#include "workloads/command/metric.h"

namespace bench::cli {
namespace {

using OwnCommand = Program;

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
    EXPECT_EQ(pattern.last_figure(output).value().value, figure) << output.substr(0, 80);
  EXPECT_FALSE(pattern.last_figure("nothing\n"));
  EXPECT_EQ(FigurePattern(R"(took ([\d.,]+))").last_figure("it took 2.5.").value().value, 2.5);
  EXPECT_EQ(FigurePattern(R"(^\d+,(\d+)$)").last_figure("epoch,speed\n3,120\n").value().value, 120);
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
                                                        {R"(([\d.,]+) it/s)", "1\u202f500 it/s"},
                                                        {R"(([\d.,]+) it/s)", "1 500 it/s"},
                                                        {R"(([\d.,]+) it/s)", "1'500.5 it/s"},
                                                        {R"(speed ([\d.,]+))", "speed 1\u00a0500"},
                                                        {R"(([\d.]+)s)", "real 1m5.2s"},
                                                        {R"(took ([\d.]+))", "took 1:05"},
                                                        {R"(^([\d.]+))", "1.2k"}})
    EXPECT_THAT(error_of([&, text = pattern, printed = output] { FigurePattern(text).last_figure(printed); }),
                HasSubstr("only part of a number"))
        << output;
  EXPECT_THAT(error_of([] { FigurePattern(R"(([\d.]+)it/s)").last_figure("2.0it/s\r1.9s/it\n"); }),
              HasSubstr("stale"));
  EXPECT_THAT(error_of([] { FigurePattern("speed").last_figure(""); }), HasSubstr("no group"));
  EXPECT_THAT(error_of([] { FigurePattern("(?<=a)(.)").last_figure(""); }),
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
  EXPECT_EQ(saved("a.json").at(0).summary.figure, 1000.1);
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
  EXPECT_THAT(out,
              AllOf(HasSubstr("B's speed"), HasSubstr("1,000"), HasSubstr("1.25x"), HasSubstr("faster")));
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
  const Summary summary = saved("b.json").at(0).summary;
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

TEST_F(OwnCommand, FiguresInOtherUnitsAreNeverCompared) {
  struct Logs {
    std::string old, now, flags, cause;
  };
  for (const auto& [old, now, flags, cause] : std::vector<Logs>{
           {"best of 5: 564 usec per loop", "best of 5: 2.06 msec per loop",
            R"('([\d.]+) [mu]sec' --lower-is-better)", "between '564 usec' and '2.06 msec'"},
           {"took 564 us", "took 2.06 s", R"('took ([\d.]+)' --lower-is-better)",
            "between 'took 564 us' and 'took 2.06 s'"},
           {"time (ms): 900", "time (s): 90", R"('time \(\w+\): ([\d.]+)' --lower-is-better)",
            "the unit differs"},
           {"Name (time in us)\ntest_step    564.0000    20", "Name (time in ms)\ntest_step    2.0600    20",
            R"('test_step\s+([\d.,]+)' --lower-is-better)", "a gain of 274 times"},
           {"\r 1.25batch/s]", "\r 1.43batch/s]\r 1.87s/batch]", R"('([\d.]+)batch/s')",
            "from batch/s to s/batch"},
           {"\r 1.25it/s]", "\r 1.43it/s]\r 1.87s/it]", R"('([\d.]+)(it/s|s/it)')",
            "between '1.25it/s' and '1.87s/it'"},
           {"1\u202f500 samples/s", "900 samples/s", R"('([\d.,]+) samples/s')", "only part of a number"},
           {"step 9: 5 samples/s with sgd", "step 10: 900 samples/s with adam", R"('step \d+: (\S+)')", ""},
           {"score 5 for sgd", "score 6 with adam", R"('score (\S+)')", ""}}) {
    scratch.write("old.log", old + "\n");
    scratch.write("new.log", now + "\n");
    EXPECT_EQ(shell("./bench ab 'cat old.log' 'cat new.log' --fail-slower 5% --metric " + flags),
              cause.empty() ? 0 : 2)
        << out;
    EXPECT_THAT(out, HasSubstr(cause.empty() ? "Gate passed" : cause));
  }
}

TEST(FigurePattern, NoPatternBacktracks) {
  EXPECT_FALSE(FigurePattern(R"((?:\w+ ?)+ ([\d.]+) x)").last_figure(std::string(60'000, 'a') + "!\n"));
  std::string digits;
  for (int line = 0; line < 250; ++line) digits += std::string(60'000, '1') + "\n";
  EXPECT_FALSE(FigurePattern(R"(([\d.,]+) samples/s)").last_figure(digits));
  EXPECT_FALSE(FigurePattern(R"(((a|b)*)c)").last_figure(std::string(60'000, 'a')));
}

TEST_F(OwnCommand, ASlowdownThatTheBudgetLeavesOpenFailsTheGate) {
  scratch.write("slow", "echo >>n; echo speed $((30 + 50 * ($(wc -l <n) % 2)))\n");
  const std::string ab = R"(./bench ab 'echo speed 100' 'sh slow' --metric 'speed (\d+)' --fail-slower 5%)";
  ASSERT_EQ(shell(ab + " --json-a a --json-b b"), 3) << out;
  Runs first = saved("a");
  Runs second = saved("b");
  for (const auto& [name, runs] : {std::pair("a", &first), {"b", &second}}) {
    report::ResultFile file;
    runs->at(2).last_pair = true;
    for (const Result& run : std::span(*runs).first(3)) file.add(run);
    scratch.write(name, file.json());
  }
  EXPECT_EQ(shell("./bench compare a b --fail-slower 5%"), 3);
  EXPECT_THAT(out, testing::ContainsRegex("inconclusive.*not ruled out.* by about [0-9]+ pairs"));
  EXPECT_EQ(shell("./bench compare a b --fail-slower 5% --pass-inconclusive"), 0) << out;
}

TEST(Budget, ByDefaultItFollowsTheLengthOfARun) {
  EXPECT_FALSE(kUsualBudget.ends_after(4, 120, 30));
  EXPECT_TRUE(kUsualBudget.ends_after(32, 960, 30));
  EXPECT_FALSE(kUsualBudget.ends_after(32, 32, 1));
  EXPECT_TRUE((Budget{120, 1}).ends_after(3, 91, 30));
}

}  // namespace
}  // namespace bench::cli
