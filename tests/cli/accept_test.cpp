// The command. tests/health plants the GPUs' faults, and `scripts/measure disk` checks the disk's figures.
#include "program.h"
#include "workloads/health/loads/disk.h"

namespace bench::cli {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::StartsWith;

class Accept : public Program {
 protected:
  /// An H100 whose ResNet-50 trains on 6,400 images a second.
  void use_gpu(int64_t gibibytes = 80) {
    fake.gpus = {{{"H", gibibytes << 30, 90}}};
    fake.speed = 50;
    fake.adjust = [](Result& result) {
      result.machine.gpu = "H";
      if (result.spec.model == "gpt2") result.summary.tokens_per_s = 1024 * *result.summary.samples_per_s;
    };
  }
  int accept(const std::string& flags) { return bench(trim("accept --dir @ --json @a " + flags)); }
  HealthReport checks(const std::string& name = "a") const {
    return report::ResultFile::read(scratch.path(name)).health().value();
  }
  std::string page() const { return io::read_file(scratch.path("page"), 1 << 24); }
};

TEST_F(Accept, OneFileHoldsAllAndEveryReaderTakesItAlone) {
  use_gpu();
  ASSERT_EQ(accept("--label birch --price $2.50 -o @page"), 0) << err;
  EXPECT_THAT(out, AllOf(StartsWith("birch passed.\n"), HasSubstr("Tuned score"),
                         HasSubstr("$1.70 for a billion tokens"),
                         HasSubstr("(batch 128) costs $0.109 for a million images"),
                         HasSubstr("can feed 8,000 images a second"), HasSubstr("wants 6,400")));
  EXPECT_THAT(page(), HasSubstr("<h2>birch passed.</h2>"));
  EXPECT_EQ(saved("a").at(0).spec.suite, "large-1");
  EXPECT_FALSE(checks().interrupted);
  const std::string said = out;
  for (const char* reader : {"compare @a", "export @a"}) {
    EXPECT_EQ(bench(reader), 0) << err;
    EXPECT_EQ(out, said) << reader;
  }
  bench("export @a --format json");
  EXPECT_EQ(out.size(), io::read_file(scratch.path("a"), 1 << 24).size());
  EXPECT_EQ(bench("report @a -o @page"), 0) << err;
  EXPECT_THAT(page(), HasSubstr("<h2>birch passed.</h2>"));
  expect_refusal("health --json @a", "is not a health check");
}

TEST_F(Accept, TheSuiteSuitsTheDevice) {
  const auto suite = [&](const std::string& flags, int status) {
    EXPECT_EQ(bench(trim("accept --dir @ --json /dev/null " + flags)), status) << err;
    return fake.requests.empty() ? "none" : *spec().suite;
  };
  EXPECT_EQ(suite("", 0), "1");
  EXPECT_THAT(out, HasSubstr("NOT ON A GPU"));
  EXPECT_EQ(suite("--quick", 0), "1-quick");
  EXPECT_THAT(out, HasSubstr("passed a rehearsal"));
  EXPECT_EQ(suite("--device cuda", 1), "none");
  use_gpu(8);
  EXPECT_EQ(suite("", 0), "1");
  use_gpu(15);
  EXPECT_EQ(suite("--quick", 0), "large-1-quick");
}

TEST_F(Accept, ShowsItsSuitesWarningsButLeavesRemarksToVerbose) {
  fake.adjust = [](Result& result) {
    result.notes = {{"above_ceiling", "a remark"}, {"other_load", "a doubt", /*doubtful=*/true}};
  };
  accept("");
  EXPECT_THAT(err, AllOf(HasSubstr("a doubt"), testing::Not(HasSubstr("a remark"))));
  accept("--verbose");
  EXPECT_THAT(err, HasSubstr("a remark"));
}

TEST_F(Accept, ASuiteCutShortInItsFirstRunShowsNoTable) {
  fake.adjust = [](Result& result) {
    result.status = Status::interrupted;
    result.summary = {.peak_memory_bytes = 1 << 20};
  };
  EXPECT_EQ(accept(""), 130);
  EXPECT_THAT(out, AllOf(HasSubstr("not checked to the end"), testing::Not(HasSubstr("1 MiB"))));
}

TEST_F(Accept, AFailedMachineExitsOneAndIsNeverTheBargain) {
  use_gpu();
  accept("--label alder --price $4 --json @alder");
  accept("--label birch --price $2 --json @birch");
  fake.wrong_products = 1;
  EXPECT_EQ(accept("--label cedar --price $1 --json @cedar"), 1);
  EXPECT_THAT(out, StartsWith("cedar FAILED: wrong arithmetic on cuda:0.\n"));
  bench("compare @cedar @alder @birch");
  EXPECT_THAT(out, ContainsRegex("^Rent birch: the same work costs 50% less than on alder.\n.*birch.*alder.*"
                                 "cedar +[0-9,]+ +.1.00 +- +- +FAILED: wrong arithmetic\n"));
  EXPECT_LT(std::ranges::count(out, '\n'), 15) << out;
  bench("report @cedar @alder @birch -o @page --svg @charts");
  EXPECT_THAT(io::read_file(scratch.path("charts/places-2.svg"), 1 << 20),
              ContainsRegex("Cost.*>birch<.*>100%<.*>alder<.*>200%<.*\"failed\">cedar \\(FAILED\\)<"));
  EXPECT_THAT(page().substr(0, page().find("<details>")),
              AllOf(HasSubstr("<span class=\"failed\"><small>compute</small>FAILED"),
                    ContainsRegex("<p>birch</p>.*<p>alder</p>.*<p>cedar</p>")));
}

TEST_F(Accept, NamesWhatIsWrongWithTheDisk) {
  use_gpu();
  const Disk sound = fake.disk;
  for (const auto& [spoil, names, words] :
       std::vector<std::tuple<std::function<void(Disk&)>, std::vector<std::string>, const char*>>{
           {[](Disk& disk) { disk.write_bytes_per_s = 40e6; }, {"checkpoint"}, "16 GB take 7 min"},
           {[](Disk& disk) { disk.read_bytes_per_s = 40e6; },
            {"sequential read"},
            "40.0 MB/s with a cold cache"},
           {[](Disk& disk) { disk.files_per_s = 300; },
            {"small files", "data feed"},
            "with the disk as the limit"},
           {[](Disk& disk) { disk.decoded_per_s = 2000; }, {"data feed"}, "get more cores"},
           {[](Disk& disk) { disk.free_bytes = 1 << 30; }, {"free space"}, "1 GiB free"},
           {[](Disk& disk) { disk.shared_memory_bytes = 64 << 20; }, {"shared memory"}, "--shm-size"},
           {[](Disk& disk) { disk.obstacle = "writing: Disk quota exceeded"; },
            {"disk test"},
            "quota exceeded"},
           {[](Disk& disk) { disk.cold = false; }, {}, "cache could not be emptied"}}) {
    spoil(fake.disk = sound);
    EXPECT_EQ(accept(""), 0) << out;
    EXPECT_EQ(checks().names_of(Outcome::doubtful), names);
    EXPECT_THAT(out, HasSubstr(words));
    EXPECT_EQ(accept("--strict"), names.empty() ? 0 : 1);
  }
  EXPECT_THAT(out, Not(HasSubstr("2.00 GB/s"))) << "the rate of memory";
  fake.disk.failure = "writing: Input/output error";
  EXPECT_EQ(accept("--label x"), 1);
  bench("health --label x --json @later");
  bench("compare @a @later");
  EXPECT_THAT(out, HasSubstr("FAILED: disk errors")) << "health does not check the disk again";
}

TEST_F(Accept, ARehearsalClearsNoFailure) {
  accept("--label other --json @other");
  fake.wrong_products = 1;
  accept("--label x");
  fake.wrong_products = 0;
  accept("--label x --quick --json @quick");
  bench("compare @other @a @quick");
  EXPECT_THAT(out, ContainsRegex("^Choose other.*\n  x [^\n]*FAILED"));
}

TEST_F(Accept, ACaseThatFailsFailsTheMachine) {
  accept("");
  fake.adjust = [](Result& result) {
    if (result.spec.model == "lstm") result.status = Status::failed;
  };
  EXPECT_EQ(accept(""), 1);
  EXPECT_THAT(out, AllOf(HasSubstr("FAILED: failed training"), HasSubstr("No score")));
  EXPECT_TRUE(checks().fails(false)) << "the earlier pass is replaced";
}

TEST_F(Accept, UnderALauncherItNamesTheSlowMachine) {
  use_gpu();
  const JobMachine sound{0, 8, "H", 700e12, 400e9, 350e9, "secret-name"};
  fake.host_id = "one";
  fake.job = {{.gpu = "H", .host_id = "one"}, {4, sound}, {"NCCL", 32, 1e-5, 100e9, {{1 << 30, 340e9}}}};
  EXPECT_EQ(accept(""), 0) << out;
  EXPECT_THAT(out, AllOf(StartsWith("This job passed."),
                         HasSubstr("340 GB/s at 1 GiB. The links are rated at 400 GB/s")));
  fake.job->machines[2].pair_bytes_per_s = 40e9;
  fake.job->all_reduce = {"NCCL", 32, 1e-5, 20e9};
  EXPECT_EQ(accept(""), 1);
  EXPECT_THAT(out, AllOf(StartsWith("This job FAILED: a slow network link on machine 2."),
                         HasSubstr("2 secret-name")));
  EXPECT_THAT(checks().names_of(Outcome::doubtful), ElementsAre("all-reduce"));
  EXPECT_THAT(io::read_file(scratch.path("a"), 1 << 20), Not(HasSubstr("secret-name")));
  fake.job->machines[2] = sound;
  fake.job->machines[1].flops_per_s = 500e12;
  EXPECT_EQ(accept(""), 1);
  EXPECT_THAT(out, StartsWith("This job FAILED: a slow machine on machine 1."));
  fake.job.reset();
  accept("--json @first");
  bench("compare @first @a");
  EXPECT_THAT(out, Not(ContainsRegex("first[^\n]*FAILED"))) << "it only saved the job's file";

  fake.job = {{.gpu = "H"}, {2, {0, 8, "H", 700e12}}, {"NCCL", 16, 1e-5, 1e6}};
  EXPECT_EQ(accept(""), 0);
  EXPECT_THAT(out, StartsWith("This job ran, but its links could not be judged."));
  fake.gpus = {.problem = "the NVIDIA driver failed to start", .driver = "580"};
  EXPECT_EQ(accept(""), 1);
}

TEST_F(Accept, AFolderThatCannotBeTestedGetsOneLineBeforeAnythingRuns) {
  scratch.write("file", "");
  expect_refusal("accept --json @a --dir @absent", "No such file or directory; give another --dir");
  expect_refusal("accept --json @a --dir @file", "Not a directory; give another --dir");
  expect_refusal("accept --json @a --dir /proc", "cannot write in '/proc'");
  expect_refusal("accept --dir @ --json @a -o @a", "two purposes");
  EXPECT_THAT(fake.stressed, IsEmpty());
  // In a namespace of its own, where there may be one.
  if (shell("mkdir m; unshare -rm mount -t tmpfs none m") != 0) GTEST_SKIP() << out;
  for (const auto& [options, cause] : {std::pair("ro", "Read-only file system"), {"size=1m", "too full"}}) {
    EXPECT_EQ(shell(fmt::format("unshare -rm sh -c 'mount -t tmpfs -o {} none m; ./bench accept --dir m'",
                                options)),
              2);
    EXPECT_THAT(split(trim(out), '\n'), ElementsAre(HasSubstr(cause)));
  }
}

TEST_F(Accept, MemoryIsNotTakenForADisk) {
  const Disk disk = test_disk({"/dev/shm", 64 << 20, 0.1});
  if (disk.failure) GTEST_SKIP() << *disk.failure;
  EXPECT_FALSE(disk.cold || disk.fed_per_s());
  EXPECT_EQ(disk.tested_bytes, 64 << 20);
  EXPECT_GT(disk.decoded_per_s, 0);
}

TEST_F(Accept, ItKeepsWhatItHasAndLeavesNothingHoweverItEnds) {
  const std::string start =
      "mkdir -p d; ./bench accept --quick --device cpu --time 0.2 --dir d -o page > said 2>&1 & ";
  const std::string in_the_disk_test =
      "until ls -l /proc/$!/fd | grep -q \"$PWD/d/.*deleted\" && [ -s $json ]; do sleep 0.01; done; ";
  EXPECT_EQ(shell("json=accept.json;" + start + in_the_disk_test + "kill -KILL $!; wait $!; ls -A d | wc -l"),
            0);
  EXPECT_THAT(out, testing::EndsWith("0\n"));
  EXPECT_TRUE(checks("accept.json").interrupted);
  EXPECT_THAT(checks("accept.json").names_of(Outcome::passed), testing::Contains("products"));

  EXPECT_EQ(
      shell(start +
            "await '\"run_id\"' accept-2.json; kill -TERM $!; wait $!; status=$?; cat said; exit $status"),
      130)
      << out;
  const HealthReport report = checks("accept-2.json");
  EXPECT_TRUE(report.interrupted);
  EXPECT_GT(report.disk.value().write_bytes_per_s, 0);
  EXPECT_THAT(saved("accept-2.json"), Not(IsEmpty()));
  EXPECT_THAT(page(), HasSubstr("Disk: "));
  EXPECT_EQ(bench("compare @accept.json @accept-2.json"), 0) << err;
}

}  // namespace
}  // namespace bench::cli
