// No output costs the user a file.
#include "base/host/host.h"
#include "data/readers/picture.h"
#include "program.h"

namespace bench::cli {
namespace {

class Outputs : public Program {
 protected:
  std::string content(const std::string& name) const { return io::read_file(scratch.path(name), 1 << 24); }
};

TEST_F(Outputs, AFinishedResultGivesWayOnlyToAnother) {
  const std::string run = "--device cpu --json @r.json --mat @r.mat";
  bench(run);
  const std::string good = content("r.json") + content("r.mat");
  for (const Status status : {Status::failed, Status::diverged, Status::interrupted}) {
    fake.adjust = [&](Result& result) { result.status = status; };
    EXPECT_NE(bench(run), 0);
    EXPECT_EQ(content("r.json") + content("r.mat"), good);
    EXPECT_EQ(saved("r.partial.json").at(0).status, status);
    EXPECT_THAT(err, AllOf(HasSubstr("r.partial.json"), HasSubstr("r.partial.mat")));
  }
  fake.adjust = [](Result& result) { result.notes = {{kPaused, "it was paused", true}}; };
  bench(run);
  EXPECT_EQ(content("r.json") + content("r.mat"), good);
  fake.adjust = [](Result& result) { result.notes = {{kTimeLimit, "it stopped"}}; };
  bench(run);
  EXPECT_EQ(content("r.json") + content("r.mat"), good);
  fake.adjust = nullptr;
  EXPECT_EQ(bench(run + " --label new"), 0);
  EXPECT_EQ(saved("r.json").at(0).spec.label, "new");
}

TEST_F(Outputs, ARunThatTookNoStepReplacesNothingThatDid) {
  fake.adjust = [](Result& result) { result.status = Status::interrupted; };
  bench("--device cpu --json @r");
  fake.adjust = [](Result& result) { result = {.status = Status::failed, .spec = result.spec}; };
  EXPECT_EQ(bench("--device cpu --json @r"), 1);
  EXPECT_EQ(saved("r").at(0).epochs.size(), 1U);
}

TEST_F(Outputs, ASweepReplacesAResultOnlyWhenItHasEndedAndResumesBesideIt) {
  bench("--device cpu --json @r");
  const std::string good = content("r");
  const std::string sweep = "--device cpu --batch_size 1:3 --json @r";
  fake.adjust = [&](Result& result) {
    EXPECT_EQ(content("r"), good);
    if (fake.requests.size() == 3) result.status = Status::interrupted;
  };
  EXPECT_EQ(bench(sweep), 130);
  EXPECT_EQ(bench(sweep + " --resume"), 0) << err;
  EXPECT_EQ(fake.requests.size(), 1U);
  EXPECT_EQ(saved("r").size(), 3U);
  EXPECT_EQ(scratch.files(), 1);
}

TEST_F(Outputs, NoneReplacesAFileOfAnotherKind) {
  bench("--device cpu --batch_size 1,2 --json @a.json");
  bench("--device cpu --json @b.json");
  scratch.write("data/train.csv", "1,2,3,4,5\n");
  scratch.write("other.json", R"({"schema": 1, "runs": 2})");
  scratch.write("charts/throughput-1.svg", "notes");
  scratch.write("pictures/image-step-00010.png", "notes");
  const std::string before = content("b.json");
  for (const char* line :
       {"--data @data --json @data/train.csv", "--data @data --mat @data/train.csv", "--json @other.json",
        "--save @b.json", "--mat @b.json", "profile --trace @b.json", "--model image --pictures @pictures",
        "report @a.json -o @b.json", "export @a.json --mat @b.json", "devices --json @b.json",
        "ab true true --json-a @data/train.csv"}) {
    expect_refusal(line, "so it is not replaced");
  }
  EXPECT_EQ(bench("report @a.json -o @page --svg @charts"), 2);
  EXPECT_EQ(content("b.json"), before);
  EXPECT_EQ(content("data/train.csv") + content("charts/throughput-1.svg"), "1,2,3,4,5\nnotes");
}

TEST_F(Outputs, NoneReplacesAnotherProgramsFileOfItsKind) {
  bench("--device cpu --batch_size 1,2 --json @a.json");
  scratch.write("report.html", "<!doctype html><title>coverage</title>");
  scratch.write("results.mat", "MATLAB 5.0 MAT-file, Platform: GLNXA64");
  scratch.write("trace.json", R"({"traceEvents": []})");
  scratch.write("pictures/image-target.png", "\x89PNG\r\n\x1a\n" + std::string(99, 'x'));
  scratch.write("charts/throughput-1.svg", R"(<svg xmlns="http://www.w3.org/2000/svg"/>)");
  for (const char* line :
       {"--mat @results.mat", "profile --trace @trace.json", "--model image --pictures @pictures"})
    expect_refusal(line, "of bench's, so it is not replaced");
  EXPECT_EQ(shell("./bench report a.json"), 2);
  EXPECT_EQ(bench("report @a.json -o @page --svg @charts"), 2);
  EXPECT_THAT(content("report.html"), HasSubstr("coverage"));
}

TEST_F(Outputs, ACpusResultNeverReplacesAGpus) {
  fake.gpus = {{{"NVIDIA H100", int64_t{80} << 30, 90}}};
  ASSERT_EQ(bench("--json @r.json --mat @r.mat") + bench("health --json @h.json"), 0);
  const std::string gpus = content("r.json") + content("r.mat") + content("h.json");
  fake.gpus = {.problem = "no NVIDIA driver is installed"};
  EXPECT_EQ(bench("--json @r.json --mat @r.mat"), 0);
  EXPECT_THAT(err, HasSubstr("that is a GPU's and this one a CPU's"));
  EXPECT_EQ(bench("health --json @h.json"), 0);
  EXPECT_EQ(content("r.json") + content("r.mat") + content("h.json"), gpus);
  EXPECT_EQ(saved("r.partial.json").at(0).spec.device, DeviceId());
}

TEST_F(Outputs, ASweepIsResumedOnlyOnItsMachineAndGpu) {
  fake.gpus = {{{"NVIDIA H100", int64_t{80} << 30, 90, "", "first"}}};
  const auto interrupted_on = [&](const std::string& host) {
    std::filesystem::remove(scratch.path("r"));
    fake.adjust = [&](Result& result) {
      result.machine = {.gpu = "NVIDIA H100", .host_id = host, .gpu_id = "first"};
      if (fake.requests.size() == 2) result.status = Status::interrupted;
    };
    EXPECT_EQ(bench("--repeat 3 --json @r"), 130);
    fake.adjust = nullptr;
  };
  interrupted_on("another");
  expect_refusal("--repeat 3 --json @r --resume", "another machine");
  interrupted_on(io::host_id());
  fake.gpus.gpus[0].id = "second";
  expect_refusal("--repeat 3 --json @r --resume", "GPU or driver");
  fake.gpus.gpus[0].id = "first";
  EXPECT_EQ(bench("--repeat 3 --json @r --resume"), 0) << err;
}

TEST_F(Outputs, OnlyTheTerminalSeesPathsAndTheNamesOfPictures) {
  for (const std::string name : {"alice/0", "alice/1", "alice/2", "bob/0", "bob/1", "bob/2"})
    io::write_png(scratch.write("o'brien's files/set/" + name + ".png", ""), {1, 1, "abc"});
  scratch.write("o'brien's files/set/alice/1-passport.png", "damaged");
  scratch.write("o'brien's files/bad.csv", "1,2\n");
  EXPECT_EQ(
      shell("d=\"$PWD/o'brien's files\"; ./bench --model lenet --device cpu --epochs 1 --warmup 0 --json r "
            "--data \"$d/set,$d/bad.csv\"; ./bench report r -o page"),
      0);
  EXPECT_THAT(
      out, AllOf(HasSubstr("alice/1-passport.png"), HasSubstr("'alice', 'bob'"), HasSubstr("files/bad.csv")));
  for (const char* file : {"r", "page"}) {
    EXPECT_THAT(content(file),
                AllOf(HasSubstr("1 damaged picture"), HasSubstr("bad.csv"), Not(HasSubstr("alice")),
                      Not(HasSubstr("brien")), Not(HasSubstr("bench test"))));
  }
}

TEST_F(Outputs, AMirrorsPasswordIsInNoMessageAndNoWorkersArguments) {
  expect_refusal("--mirror ftp://me:hunter2@localhost", "https://");
  EXPECT_THAT(err, Not(HasSubstr("hunter2")));
  scratch.write("c", "mirror = http://me:hunter2@127.0.0.1:1\n");
  EXPECT_EQ(shell("$B --config c > log & await '^    2 ' log; grep -las 'hunter[2]' /proc/[0-9]*/cmdline; "
                  "kill $!; wait"),
            0);
  EXPECT_THAT(out, Not(HasSubstr("/proc")));
}

TEST_F(Outputs, EachReplacesItsOwnKind) {
  const std::string all =
      "./bench profile ${B#* } --steps 2 --json r --mat m --save w --trace t && ./bench report r -o p --svg "
      "c && "
      "./bench --model image --device cpu --steps 1 --warmup 0 --batch_size 8 --pictures i --data small.png";
  io::write_png(scratch.path("small.png"), {1, 1, "abc"});
  EXPECT_EQ(shell("touch r m w t p; " + all + " && " + all), 0) << out;
  EXPECT_EQ(shell("./bench --model image --device cpu --pictures i --data i/image-step-00001.png"), 2);
  const ScopedVariable cache("BENCH_CACHE", scratch.path());
  for (int time = 0; time < 2; ++time) EXPECT_EQ(bench("devices --json @d"), 0) << err;
}

TEST_F(Outputs, ASecondWriterOfOneFileIsRefused) {
  EXPECT_EQ(shell("$B --json r > log 2>&1 & await '^    2 ' log; $B --steps 1 --json ./r; status=$?; kill "
                  "$!; wait; exit $status"),
            2);
  EXPECT_THAT(out, testing::MatchesRegex("bench: another bench is writing[^\n]*\n"));
  EXPECT_EQ(shell("$B --steps 1 --json r && ! ls .bench*"), 0) << out;
}

TEST_F(Outputs, AStreamGetsTheResultOnceAndKeepsWhatItHad) {
  ASSERT_EQ(shell("S=\"$B --steps 1 --repeat 2\"; echo earlier > log; $S --json /dev/stdout >> log && "
                  "mkfifo pipe && { cat pipe > r & $S --json pipe && wait; }"),
            0)
      << out;
  const std::string log = content("log");
  EXPECT_TRUE(log.starts_with("earlier\n"));
  EXPECT_THAT(log, HasSubstr("95% interval"));
  EXPECT_EQ(report::ResultFile::from_text(log.substr(log.find("{\"schema\"")), "").runs().size(), 2U);
  EXPECT_EQ(saved("r").size(), 2U);
  expect_refusal("--device cpu --json @pipe --resume", "no pipe");
}

TEST_F(Outputs, AFullDiskOrAnUnusableCacheLosesNothing) {
  bench("--device cpu --json @r");
  const std::string old = content("r");
  EXPECT_EQ(shell("(ulimit -f 1; $B --epochs 1 --json r)"), 1);
  EXPECT_THAT(out, AllOf(HasSubstr("a step:"), HasSubstr("bench: cannot write 'r'")));
  EXPECT_EQ(content("r"), old);
  EXPECT_EQ(shell("BENCH_CACHE=$PWD/r $B --epochs 1"), 0) << out;
}

TEST_F(Outputs, OneThatFailsOrKillsTheWorkerDoesNotCostTheResult) {
  EXPECT_EQ(shell("$B --epochs 1 --save /dev/full --json r"), 1);
  EXPECT_THAT(out, HasSubstr("error: the figures stand, without the weights"));
  EXPECT_EQ(saved("r").at(0).status, Status::ok);
  EXPECT_TRUE(saved("r")[0].verdict);
  // The weights do not fit into the pipe, so the worker is still writing them.
  EXPECT_EQ(shell("mkfifo w; $B --epochs 1 --save w --json killed & exec 7< w; "
                  "kill -KILL $(grep -ls \"^PPid:.$!$\" /proc/*/status | cut -d/ -f3); wait $!"),
            1);
  EXPECT_EQ(saved("killed").at(0).status, Status::ok);
  EXPECT_EQ(saved("killed")[0].step_ms.size(), 2U);
}

TEST_F(Outputs, FinishedRunsInAPartialFileAreKeptTooAndTheFurthestIsResumed) {
  const std::string sweep = "--device cpu --batch_size 1:5 --json @r";
  for (const size_t last : {2, 4, 3}) {
    fake.adjust = [&](Result& result) {
      result.status = fake.requests.size() == last ? Status::interrupted : Status::ok;
    };
    EXPECT_EQ(bench(sweep), 130);
  }
  fake.adjust = [](Result& result) { result.status = Status::diverged; };
  bench("--device cpu --json @r");
  EXPECT_EQ(std::tuple(saved("r").size(), saved("r.partial").size(), saved("r.partial-2").size()),
            std::tuple(2U, 4U, 3U));
  fake.adjust = nullptr;
  EXPECT_EQ(bench(sweep + " --resume"), 0) << err;
  EXPECT_EQ(fake.requests.size(), 2U);
  EXPECT_EQ(saved("r").size(), 5U);
}

}  // namespace
}  // namespace bench::cli
