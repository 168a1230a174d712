// Every command in a narrow terminal, and the line that shows what it is busy with.
#include <cstring>

#include "base/environment.h"
#include "cli/commands.h"
#include "program.h"

namespace bench::cli {
namespace {

class Width : public Program {
 protected:
  void expect_to_fit(const std::string& text, const std::string& command) const {
    for (const std::string& line : split(text, '\n')) {
      // A word, such as a path, is never broken.
      if (trim(line).find(' ') != std::string::npos) {
        EXPECT_LE(column_count(line), columns) << command << "\n" << line;
      }
    }
  }

  /// No word of the wide form may be lost from the narrow one under --verbose, or broken.
  void check(const std::string& command) {
    for (const size_t width : {80, 50}) {
      columns = width;
      for (const char* more : {"", " --verbose"}) {
        EXPECT_LE(bench(command + more), 1) << command << err;
        expect_to_fit(out + err, command + more);
      }
    }
    const std::string narrow = out;
    columns = kAnyWidth;
    bench(command + " --verbose");
    const auto words = [](const std::string& text) { return split(replace_all(text, "\n", " "), ' '); };
    const std::string facts = out.substr(std::min(out.size(), out.rfind("\n\n", out.find(" runs "))));
    for (const std::string& word : words(facts))
      EXPECT_THAT(words(narrow), testing::Contains(word)) << command;
  }
};

TEST_F(Width, EverySavedResultFitsAndVerboseLosesNothing) {
  std::filesystem::copy("fixtures/db04721", scratch.path());
  std::filesystem::copy("fixtures/f568279", scratch.path());
  for (const char* file : {"train", "sweep", "ranks", "diverged", "infer", "profile", "function", "suite",
                           "gpt2", "command-a", "large-suite"})
    check(fmt::format("export @{}.json", file));
  check("compare @ab-a.json @ab-b.json --vary engine");
  check("compare @large-suite.json @health.json --price $2.50");
  fake.wrong_products = 1;
  for (const char* label :
       {"a machine with a name that is far too long for any column of a table", "機械 機械 機械 機械"})
    bench(
        fmt::format("accept --dir @ --price 2.5CHF --json @{} --label", std::strlen(label) > 40 ? "a" : "b"),
        {label});
  check("compare @a @b @suite.json");
}

TEST_F(Width, EveryCommandFitsEightyColumns) {
  if (!can_run("script")) GTEST_SKIP() << "util-linux's script gives it a terminal";
  const std::string job = " --model lenet --data synthetic --limit 64 --batch_size 8 --steps 2 --warmup 0";
  const std::map<std::string, std::string> uses = {
      {"accept", " --quick --time 0.1 --label 'rack 1' --price '$2.50' --json accepted"},
      {"train", job + " --engine eager,tuned --json sweep; ./bench --model llama --preset tiny --data "
                      "synthetic --steps 1"},
      {"plan", " --model llama --preset 8b --price '$2.50'"},
      {"infer", job},
      {"profile", " --model gpt2 --preset tiny --data synthetic --steps 2 --ops"},
      {"compare", " sweep --vary engine --fail-slower 5%"},
      {"ab", " './bench" + job + "' './bench" + job + " --engine tuned' --budget 0.1"},
      {"export", " accepted --verbose"},
      {"report", " accepted sweep"},
      {"function", " --builtin 1e1 --batch_size 1,8 --steps 2 --method simd,tensor"},
      {"suite", " --quick --repeat 1 --device rocm; ./bench export accepted"},
      {"health", " --time 0.1 --verbose"},
      {"verify", " --model lenet --precision fp32 --verbose"},
      {"devices", " --ranks 1"},
      {"data", " check mnist --data-dir ."},
      {"completion", " fish"}};
  columns = 80;
  for (const Command& command : commands()) {
    const std::string line = fmt::format("./bench {0} --help; ./bench {0} --help-all; ./bench {0}{1}",
                                         command.name, uses.at(command.name));
    scratch.write("commands", line);
    EXPECT_LE(shell("BENCH_CACHE=$PWD/cache TERM=xterm NO_COLOR=1 script -qec 'stty cols 80; . ./commands' "
                    "/dev/null < /dev/null"),
              3)
        << out;
    EXPECT_THAT(out, HasSubstr("Usage: bench"));
    for (const std::string& one : split(replace_all(out, "\r", "\n"), '\n'))
      EXPECT_LE(column_count(one), 80U) << line << "\n" << one;
  }
}

TEST_F(Width, AProgramReadsAnErrorAsOneLine) {
  EXPECT_EQ(shell("COLUMNS=30 ./bench --device rocm"), 2);
  EXPECT_THAT(out, testing::MatchesRegex("bench: [^\n]{40,}\n"));
}

TEST_F(Width, APathThatScriptsReadIsNeverWrapped) {
  if (variable("BENCH_TEST_FASHION").empty()) GTEST_SKIP() << "$BENCH_TEST_FASHION is not set";
  ASSERT_EQ(shell("ln -s \"$BENCH_TEST_FASHION\" 'my data sets'; COLUMNS=20 ./bench data check fashion "
                  "--data-dir 'my data sets'"),
            0)
      << out;
  EXPECT_THAT(out, testing::MatchesRegex("(fashion +ok  [^\n]*my data sets/[^\n]*\n){4}"));
}

TEST_F(Width, FormatsForProgramsAreNeverWrapped) {
  bench("--device cpu --engine eager,tuned --repeat 2 --json @r");
  for (const char* format : {"json", "csv", "markdown", "github", "classic"}) {
    columns = kAnyWidth;
    bench("export @r --format", {format});
    const std::string wide = out;
    columns = 30;
    bench("export @r --verbose --format", {format});
    EXPECT_EQ(out, wide);
  }
}

TEST_F(Width, TheHelpIsOneScreenWithTheCommandsFirst) {
  columns = 80;
  bench("--help");
  EXPECT_LT(std::ranges::count(out, '\n'), 24);
  expect_to_fit(out, "--help");
  EXPECT_THAT(out, testing::ContainsRegex("\n  accept .*Examples:\n(  bench [^\n]*\n){3}\n.*--help-all"));
  for (const Command& command : commands()) EXPECT_THAT(out, HasSubstr(fmt::format("  {} ", command.name)));
}

TEST_F(Width, OnATerminalEachPhaseShowsAndCtrlCIsAnswered) {
  if (!can_run("script")) GTEST_SKIP() << "util-linux's script gives it a terminal";
  // The worker is stopped, so only the parent can move the line and answer.
  shell(
      "TERM=xterm script -qfec \"echo \\$\\$ > pid; exec $B --model resnet\" log > /dev/null < /dev/null & "
      "await 'warm' log; worker=$(cat /proc/$(cat pid)/task/*/children); kill -STOP $worker; "
      "size=$(stat -c %s log); until [ $(stat -c %s log) -gt $((size + 100)) ]; do sleep 0.05; done; "
      "kill -TERM $(cat pid); await stopping log; kill -CONT $worker; wait; cat log");
  EXPECT_THAT(out,
              testing::ContainsRegex(
                  "0:00  (starting|looking).*warm.*stopping, and keeping what is measured.*interrupted"));
}

}  // namespace
}  // namespace bench::cli
