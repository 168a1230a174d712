// The real executable, with real workers and real signals.

#include "program.h"
#include "base/host/host.h"

namespace bench::cli {
namespace {

TEST_F(Program, StdoutHoldsOnlyJsonAndNoPaths) {
  ASSERT_EQ(shell("$B --epochs 1 --save \"$PWD/w\" && env -i $B --epochs 1 --init \"$PWD/w\" --json - > r"),
            0)
      << out;
  EXPECT_EQ(saved("r").at(0).spec.init, "w");
  EXPECT_THAT(io::read_file(scratch.path("r"), 1 << 20), Not(HasSubstr(scratch.path())));
}

TEST_F(Program, SaysWhereItsThreadCountCameFrom) {
  ASSERT_EQ(
      shell(
          "$B --steps 1 --json usual; OMP_PROC_BIND=true $B --steps 1 --json bound; export OMP_NUM_THREADS=1;"
          "$B --steps 1 --verbose --json variable && $B --steps 1 --threads 2 --json flag"),
      0)
      << out;
  const auto threads = [&](const char* name) {
    const Result run = saved(name).at(0);
    return std::tuple(run.spec.threads, run.threads_from.value_or(""), run.machine.cores);
  };
  const int64_t cores = io::usable_cores();
  EXPECT_EQ(threads("usual"), std::tuple(io::default_threads().threads, io::default_threads().source, cores));
  EXPECT_EQ(threads("bound"), threads("usual"));
  EXPECT_EQ(threads("variable"), std::tuple(1, "OMP_NUM_THREADS", cores));
  EXPECT_EQ(threads("flag"), std::tuple(2, "--threads", cores));
  EXPECT_THAT(out, HasSubstr("threads     1, from OMP_NUM_THREADS\n"));
}

TEST_F(Program, InASlurmShellItIsAloneAndUnderAnUnknownLauncherItSaysSo) {
  const std::string slurm = "export SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4;";
  for (const std::string mpi : {"", "PMIX_RANK=0", "PMI_RANK=0 PMI_SIZE=4 PMI_FD=99"}) {
    ASSERT_EQ(shell(slurm + mpi + " SLURM_PTY_PORT=1 $B --steps 1 --json r"), 0) << out;
    EXPECT_EQ(saved("r").at(0).spec.ranks, 1);
  }
  EXPECT_EQ(shell(slurm + "./bench --version && ./bench --help && ./bench export r"), 0) << out;
  for (const std::string& launcher : {slurm, slurm + "PMIX_RANK=0", std::string("PMIX_RANK=1")}) {
    EXPECT_EQ(shell(launcher + " $B"), 2);
    EXPECT_THAT(out, testing::MatchesRegex("bench: this launcher[^\n]*srun --mpi=pmi2[^\n]*\n"));
  }
  EXPECT_EQ(shell(slurm + "SLURM_PROCID=3 $B"), 2);
  EXPECT_EQ(out, "");
}

TEST_F(Program, AnInterruptReportsAndSavesWhatWasMeasured) {
  for (const std::string signal : {"INT", "TERM"}) {
    EXPECT_EQ(shell("rm -f log r; $B --json r --save w > log & await '^    2 ' log; kill -" + signal +
                    " $!; wait $!"),
              130)
        << out;
    EXPECT_EQ(saved("r").at(0).status, Status::interrupted);
    EXPECT_GE(saved("r")[0].summary.samples, 512);
    EXPECT_THAT(io::read_file(scratch.path("log"), 1 << 24), HasSubstr("a step:"));
    EXPECT_TRUE(std::filesystem::remove(scratch.path("w")));
  }
}

TEST_F(Program, AKilledWorkerIsAFailedRunThatKeepsItsEpochs) {
  EXPECT_EQ(shell("$B --json r > log & await '^    2 ' log; kill -KILL $(grep -ls \"^PPid:.$!$\" "
                  "/proc/*/status | cut -d/ -f3); wait $!"),
            1);
  EXPECT_THAT(out, HasSubstr("lenet at batch size 128 on cpu was killed"));
  EXPECT_EQ(saved("r").at(0).status, Status::failed);
  EXPECT_GE(saved("r")[0].epochs.size(), 2U);
}

TEST_F(Program, AKilledSweepResumes) {
  ASSERT_EQ(shell("S=\"$B --steps 3 --batch_size 1:4 --json r\"; $S & await case_id r; kill -KILL $!; wait; "
                  "cp r before; $S --resume"),
            0)
      << out;
  EXPECT_LT(saved("before").size(), 4U);
  ASSERT_EQ(saved("r").size(), 4U);
  EXPECT_EQ(saved("r")[0].step_ms, saved("before").at(0).step_ms);
}

TEST_F(Program, AClosedPipeDoesNotCostTheFile) {
  shell("$B --epochs 3 --json r | true");
  EXPECT_EQ(saved("r").at(0).epochs.size(), 3U);
}

TEST_F(Program, AWorkersRefusalIsOneLineAndLeavesAnOldFileAlone) {
  bench("--device cpu --json @r");
  const std::string old = io::read_file(scratch.path("r"), 1 << 20);
  scratch.write("train-images-idx3-ubyte.gz", "<html>");
  EXPECT_EQ(shell("$B --data mnist --data-dir . --offline --json r"), 2);
  EXPECT_THAT(out, testing::MatchesRegex("bench: [^\n]*is an HTML page[^\n]*\n"));
  EXPECT_EQ(shell("$B --init r --json out"), 2);
  EXPECT_THAT(out, testing::MatchesRegex("bench: cannot load weights[^\n]*\n"));
  EXPECT_EQ(io::read_file(scratch.path("r"), 1 << 20), old);
}

TEST_F(Program, APauseIsFlaggedAndGetsNoVerdict) {
  shell(
      "$B --json r > log & await '^    2 ' log; all=\"$! $(grep -ls \"^PPid:.$!$\" /proc/*/status | cut -d/ "
      "-f3)\";"
      "kill -STOP $all; sleep 0.5; kill -CONT $all; kill $!; wait");
  EXPECT_THAT(out, HasSubstr("warning: the run was paused"));
  EXPECT_TRUE(saved("r").at(0).has_note(kPaused));
  EXPECT_FALSE(saved("r")[0].verdict);
}

TEST_F(Program, WhatACommandStartedEndsWithIt) {
  scratch.write("wrapper", "(trap '' TERM; setsid sleep 600 & echo $! > started; wait) &\nwait\n");
  for (const std::string signal : {"TERM", "KILL"}) {
    EXPECT_EQ(shell("rm -f started; ./bench ab 'sh wrapper' true & await . started; kill -" + signal +
                    " $!; wait; for _ in $(seq 200); do [ -e /proc/$(cat started) ] || exit 0; sleep 0.05; "
                    "done; exit 1"),
              0)
        << signal;
  }
  EXPECT_EQ(shell("./bench ab 'sh -c \"sleep 600 & kill -SEGV \\$\\$\"' true"), 1)
      << "it waits for no orphan";
  EXPECT_THAT(out, HasSubstr("ended on signal 11"));
}

TEST_F(Program, ALimitThatWasHitIsNamed) {
  for (const auto& [start, cause] : {std::pair("ulimit -n 6; $B --epochs 1", "ulimit -n"),
                                     {"ulimit -s 100000; ulimit -d 1000000; $B --epochs 1 --num_workers 50",
                                      "ran out of address space: only"},
                                     {"ulimit -d 1000000; $B --model resnet --limit 60000 --batch_size 60000",
                                      "resnet ran out of address space; raise 'ulimit -d'"}}) {
    EXPECT_EQ(shell(start + std::string(" --threads 1")), 1) << out;
    EXPECT_THAT(out, AllOf(HasSubstr(cause), Not(HasSubstr("smaller --batch_size"))));
  }
}

TEST_F(Program, HealthUnderALimitOnAddressSpaceBlamesThatAndNotTheMachine) {
  EXPECT_EQ(shell("ulimit -s 900000; ulimit -d 800000; ./bench health --device cpu --time 0.1"), 1);
  EXPECT_THAT(out, AllOf(HasSubstr("raise 'ulimit -d'"), Not(HasSubstr("FAILED")), Not(HasSubstr("dmesg"))));
}

TEST_F(Program, EveryKindOfInputKnowsAGitLfsPointer) {
  for (const char* name : {"x.csv", "x.pt", "x.png", "x", "set/train-images-idx3-ubyte"})
    scratch.write(name, "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12345\n");
  for (const char* line : {"$B --data x.csv", "$B --data set", "$B --data mnist --data-dir set",
                           "$B --model x.pt", "$B --init x", "$B --model lstm --data x",
                           "$B --model image --data x.png", "$B --config x", "./bench export x"}) {
    EXPECT_EQ(shell(line), 2) << line;
    EXPECT_THAT(out, testing::MatchesRegex("bench: [^\n]*is a Git LFS pointer[^\n]*git lfs pull[^\n]*\n"))
        << line;
  }
}

TEST_F(Program, ATextWithoutSpacesGetsAWarning) {
  for (const std::string gap : {"", " "}) {
    std::string text;
    for (int line = 0; line < 400; ++line)
      text += join({std::to_string(line / 20), "字", std::to_string(line % 20), "\n"}, gap);
    scratch.write("t.txt", text);
    ASSERT_EQ(shell("$B --model lstm --data t.txt --hidden_size 4 --num_steps 2 --steps 1 --json r"), 0)
        << out;
    EXPECT_EQ(saved("r").at(0).has_note("unique_words"), gap.empty());
  }
}

}  // namespace
}  // namespace bench::cli
