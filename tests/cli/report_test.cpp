// What the page says. How it looks is checked in a browser, by `scripts/measure report`.
#include "program.h"

namespace bench::cli {
namespace {

class Report : public Cli {
 protected:
  std::string page(const std::string& words) {
    EXPECT_EQ(bench("report -o @page.html " + words), 0) << err;
    return io::read_file(scratch.path("page.html"), 1 << 24);
  }
};

TEST_F(Report, OpensWithWhichIsFasterByHowMuchAndHowSurely) {
  bench("--device cpu --repeat 6 --json @a.json");
  bench("--device cpu --repeat 6 --json @same.json");
  fake.speed = 150;
  bench("--device cpu --repeat 6 --json @b.json");
  bench("--device cpu --json @once.json");
  EXPECT_THAT(page("@a.json @b.json"),
              AllOf(HasSubstr("<h2>b.json is 1.50x as fast as a.json</h2>"), HasSubstr("1.48 to 1.52")));
  EXPECT_THAT(page("@b.json @a.json"), HasSubstr("<h2>b.json is 1.50x as fast as a.json</h2>"));
  EXPECT_THAT(page("@a.json @same.json"), HasSubstr("are the same within 5%"));
  EXPECT_THAT(page("@a.json @once.json"), AllOf(HasSubstr("which may be noise"), HasSubstr("no interval")));
}

TEST_F(Report, NeverSetsUnlikeWorkSideBySideUnlessTold) {
  bench("--device cpu --json @a.json");
  bench("--device cpu --engine tuned --json @b.json");
  EXPECT_THAT(page("@a.json @b.json"), AllOf(HasSubstr("give --vary engine"), Not(HasSubstr("as fast as"))));
  EXPECT_THAT(page("@a.json @b.json --vary engine"), HasSubstr("as fast as"));
}

TEST_F(Report, HasOnlySectionsWithDataAndKeepsTextAsText) {
  bench("--device cpu --batch_size 8,16 --json @a.json --label", {"<script>\"&"});
  bench("--device cpu --batch_size 8,16 --json @b.json");
  const std::string html = page("@a.json @b.json --svg @charts");
  EXPECT_THAT(html, AllOf(HasSubstr("id=\"sweeps\""), Not(HasSubstr("id=\"layers\"")),
                          Not(HasSubstr("id=\"steps\"")), HasSubstr("&lt;script&gt;&quot;&amp;"),
                          Not(HasSubstr("<script")), Not(HasSubstr(scratch.path()))));
  EXPECT_THAT(html, HasSubstr(io::read_file(scratch.path("charts/throughput-1.svg"), 1 << 20)));
  expect_refusal("report @a.json -o @a.json", "another file");
  expect_refusal("report @page.html", "not a JSON object");
}

TEST_F(Cli, WarningsAreColouredOnlyOnATerminalWithoutNoColor) {
  setenv("TERM", "xterm", 1);
  for (const auto& [variable, is_terminal, coloured] :
       {std::tuple("", true, true), {"1", true, false}, {"", false, false}}) {
    setenv("NO_COLOR", variable, 1);
    terminal = terminal_for(is_terminal);
    fake.remaining_s = 5;
    bench("");
    EXPECT_EQ(err.find('\x1b') != std::string::npos, coloured) << err;
  }
}

TEST_F(Cli, EveryCommandsHelpHasExamples) {
  for (const char* command : {"train", "infer", "profile", "suite", "compare", "ab", "export", "report",
                              "function", "verify", "devices", "data", "completion"}) {
    EXPECT_EQ(bench(std::string(command) + " --help"), 0);
    EXPECT_THAT(out, HasSubstr("Examples:\n")) << command;
  }
  bench("--version");
  EXPECT_THAT(out, testing::ContainsRegex("\nLibTorch +2\\."));
}

TEST_F(Program, BashCompletesCommandsFlagsAndValues) {
  shell(
      "source <(./bench completion bash); try() { COMP_WORDS=(bench \"$@\"); COMP_CWORD=$#; _bench; echo "
      "\"${COMPREPLY[*]}\"; };"
      "try comp; try --hid; try compare --fail; try infer --lr; try --model lenet,res; try data f");
  EXPECT_EQ(out, "compare completion\n--hidden_size\n--fail-slower\n\nlenet,resnet\nfetch\n");
}

TEST_F(Program, AFullDiskOrAnUnusableCacheLosesNothing) {
  scratch.write("r", "old");
  EXPECT_EQ(shell("(ulimit -f 1; $B --epochs 1 --json r)"), 1);
  EXPECT_THAT(out, AllOf(HasSubstr("throughput"), HasSubstr("bench: cannot write 'r'")));
  EXPECT_EQ(io::read_file(scratch.path("r"), 9), "old");
  EXPECT_EQ(shell("BENCH_CACHE=$PWD/r $B --epochs 1"), 0) << out;
}

}  // namespace
}  // namespace bench::cli
