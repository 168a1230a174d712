#include "ranks.h"

#include "backends/ranks/launch.h"
#include "backends/ranks/pmi.h"
#include "base/environment.h"
#include "bench/device/group.h"
#include "data/readers/picture.h"

namespace bench::cli {
namespace {

// Batches of 35 do not divide by 2 or 3, and the last of each epoch has one sample. So has the last test
// batch.
TEST_F(Ranks, LeNetOnTwoAndThreeMatchesOneOverTwentySteps) {
  ASSERT_EQ(shell("$B --ranks 1,2,3 --engine eager,tuned --batch_size 35 --limit 316 --epochs 2 --lr 0.03 "
                  "--warmup 1 --json r"),
            0)
      << out;
  const std::vector<Result> runs = saved("r");
  ASSERT_EQ(runs.size(), 6U);
  ASSERT_EQ(runs[0].step_loss.size(), 20U);
  for (const Result& run : std::span(runs).subspan(2)) expect_the_same_training(runs[0], run, 2e-5);
  EXPECT_THAT(out, HasSubstr("ratio  efficiency"));
}

TEST_F(Ranks, EveryOtherKindOfModelMatchesOneRank) {
  ASSERT_EQ(shell("$B --model lstm,image,pinn --hidden_size 8 --dropout 0 --num_steps 3 "
                  "--vocab_size 30 --width 8 --ranks 1,2 --engine tuned --optimizer sgd --batch_size 5 "
                  "--limit 16 --epochs 2 --warmup 1 --json r"),
            0)
      << out;
  const std::vector<Result> runs = saved("r");
  ASSERT_EQ(runs.size(), 6U);
  for (size_t i = 0; i < 6; i += 2) expect_the_same_training(runs[i], runs[i + 1], 2e-5);
}

TEST_F(Ranks, AgreeOnTimeAndOnDivergence) {
  ASSERT_EQ(shell("$B --ranks 2 --scaling weak --batch_size 8 --time 0.3 --json r"), 0) << out;
  const Result timed = saved("r").at(0);
  EXPECT_EQ(timed.summary.samples, 16 * timed.summary.steps);
  EXPECT_EQ(timed.ranks.at(1).samples, timed.ranks[0].samples);
  EXPECT_EQ(shell("rm r; $B --ranks 2 --lr 1e20 --json r"), 1);
  EXPECT_EQ(saved("r").at(0).status, Status::diverged);
}

TEST_F(Ranks, ALastBatchThatLeavesARankOneSampleIsLeftOutForBatchNorm) {
  std::string rows = "label,a,b,c,d\n";
  for (int row = 0; row < 8; ++row) rows += std::to_string(row % 2) + ",9,8,7," + std::to_string(row) + "\n";
  scratch.write("train.csv", rows);
  ASSERT_EQ(shell("$B --model resnet --data train.csv --ranks 2 --batch_size 4 --steps 2 --warmup 0 --lr "
                  "0.001 --json r"),
            0)
      << out;
  EXPECT_EQ(saved("r").at(0).summary.samples, 8);
  EXPECT_TRUE(saved("r")[0].has_note("last_batch_dropped"));
}

TEST_F(Ranks, CountTheDamagedPicturesOfAll) {
  for (int number = 0; number < 24; ++number) {
    const std::string path = scratch.write(fmt::format("set/{}/{:02}.png", number / 12, number), "damaged");
    if (number != 3 && number != 6 && number != 23) io::write_png(path, {1, 1, "abc"});
  }
  EXPECT_EQ(shell("$B --data set --epochs 1 --no-shuffle --batch_size 10 --warmup 0 --ranks 2"), 0) << out;
  EXPECT_THAT(out, HasSubstr("left out 3 damaged pictures"));
}

TEST_F(Ranks, IndependentOnesAddUp) {
  ASSERT_EQ(shell("$B --ranks 2 --independent --epochs 2 --json r"), 0) << out;
  const Result run = saved("r").at(0);
  EXPECT_FALSE(run.summary.comm_s);
  EXPECT_EQ(run.summary.samples, 512);
  EXPECT_DOUBLE_EQ(*run.summary.samples_per_s,
                   *run.ranks.at(0).samples_per_s + *run.ranks.at(1).samples_per_s);
}

TEST_F(Ranks, AnInterruptOfOneStopsAll) {
  EXPECT_EQ(disturb("$B --ranks 2 --save w", "TERM", 1), 130) << out;
  EXPECT_EQ(saved("r").at(0).status, Status::interrupted);
  EXPECT_TRUE(std::filesystem::exists(scratch.path("w")));
}

TEST_F(Ranks, OneThatDiesIsNamed) {
  EXPECT_EQ(disturb("$B --ranks 3", "KILL", 2), 1);
  expect_ended_by("rank 2 of lenet");
}

TEST_F(Ranks, OneThatHangsIsNamed) {
  for (const int rank : {0, 1}) {
    EXPECT_EQ(disturb("rm -f log; $B --ranks 2", "STOP", rank), 1);
    expect_ended_by("rank " + std::to_string(rank) + " ");
  }
}

TEST_F(Ranks, ListenOnLoopbackOnly) {
  shell(
      "$B --ranks 2 > log 2> notes & await '^    2 ' log; for p in $(grep -ls \"^PPid:.$!$\" /proc/*/status "
      "| cut -d/ "
      "-f3) $!; do echo process;"
      "for socket in $(readlink /proc/$p/fd/* | sed -n 's/socket:.\\([0-9]*\\)./\\1/p'); do "
      "awk -v s=$socket '$10 == s && $4 == \"0A\" && $2 !~ /^(0100007F|0{24}01000000):/ { print \"open "
      "port\" }' /proc/net/tcp /proc/net/tcp6; done; done;"
      "kill $!; wait");
  EXPECT_EQ(out, "process\nprocess\nprocess\n");
}

TEST(LocalRanks, KeepTheUsersOwnVariables) {
  const auto in_a_rank = [] {
    setenv("NCCL_SOCKET_IFNAME", "eth7", 1);
    setenv("UCX_TLS", "posix", 1);
    unsetenv("NCCL_IB_DISABLE");
    stay_on_this_machine();
    std::cerr << variable("NCCL_SOCKET_IFNAME") + " " + variable("UCX_TLS") + " " +
                     variable("NCCL_IB_DISABLE");
    _exit(0);
  };
  EXPECT_EXIT(in_a_rank(), testing::ExitedWithCode(0), "^eth7 posix 1$");
}

TEST_F(Ranks, JoinALaunchersJobWhereOnlyTheFirstSpeaks) {
  ASSERT_EQ(shell("$B --epochs 2 --lr 0.03 --json one && \"$BENCH_MPIEXEC\" -n 2 $B --epochs 2 --lr 0.03 "
                  "--engine eager,tuned --json - > r"),
            0)
      << out;
  ASSERT_EQ(saved("r").size(), 2U);
  for (const Result& run : saved("r")) expect_the_same_training(saved("one").at(0), run, 2e-5);
  EXPECT_EQ(shell("\"$BENCH_MPIEXEC\" -n 2 $B --init absent"), 2);
  EXPECT_THAT(out, testing::MatchesRegex("bench: cannot read[^\n]*\n"));
  EXPECT_EQ(shell("\"$BENCH_MPIEXEC\" -n 2 sh -c '\"$@\" >/dev/null 2>&1; \"$@\"' sh $B --steps 1"), 2);
  EXPECT_THAT(out, testing::MatchesRegex("bench: this launcher[^\n]*each bench command apart\n"));
}

class OpenMpi : public Ranks {
  void SetUp() override {
    Ranks::SetUp();
    if (variable("BENCH_OPEN_MPI").empty()) GTEST_SKIP() << "this build found no Open MPI";
  }
};

TEST_F(OpenMpi, ItsLauncherStartsRanks) {
  const std::string mpirun =
      "\"$BENCH_OPEN_MPI/bin/mpirun\" --allow-run-as-root --oversubscribe -n 2 "
      "--mca pml ob1 --mca btl ^tcp,ofi,uct $B";
  ASSERT_EQ(shell("$B --epochs 2 --lr 0.03 --json one && " + mpirun + " --epochs 2 --lr 0.03 --json - > r"),
            0)
      << out;
  expect_the_same_training(saved("one").at(0), saved("r").at(0), 2e-5);
  ASSERT_EQ(shell(mpirun + " --epochs 2 --lr 0.03 --shard optimizer --json - > r"), 0) << out;
  expect_the_same_training(saved("one").at(0), saved("r").at(0), 2e-5);
  ASSERT_EQ(shell(mpirun + " --epochs 2 --lr 0.03 --shard optimizer --exchange bf16 --json - > r"), 0) << out;
  EXPECT_NEAR(saved("r").at(0).step_loss.back(), saved("one")[0].step_loss.back(), 1e-3);
  EXPECT_EQ(shell(mpirun + " --init absent"), 2);
  EXPECT_THAT(out, HasSubstr("bench: cannot read"));
}

// As it is beside the PyTorch of NVIDIA's containers, which is linked with it.
TEST_F(OpenMpi, AlreadyLoadedItLeavesLocalRanksAlone) {
  ASSERT_EQ(
      shell("LD_PRELOAD=\"$BENCH_OPEN_MPI/lib/libmpi.so.40\" $B --ranks 1,2 --epochs 2 --lr 0.03 --json r"),
      0)
      << out;
  expect_the_same_training(saved("r").at(0), saved("r").at(1), 2e-5);
}

TEST_F(Ranks, UnderALauncherOneThatDiesOrHangsIsNamed) {
  EXPECT_NE(disturb("\"$BENCH_MPIEXEC\" -n 2 $B", "KILL", 1), 0);
  expect_ended_by("rank 1 ended on signal 9");
  EXPECT_NE(disturb("rm log r; \"$BENCH_MPIEXEC\" -n 2 $B", "STOP", 1), 0);
  expect_ended_by("rank 1 did not answer");
}

// A script round each rank outlives it, so the launcher sees nothing end.
TEST_F(Ranks, ALauncherIsAskedToEndAJobThatHasFailed) {
  const std::string job = "rm -f log r; \"$BENCH_MPIEXEC\" -n 2 sh -c '\"$@\"; exec sleep 60' sh $B";
  EXPECT_EQ(disturb(job, "STOP", 1), 1);
  expect_ended_by("rank 1 did not answer");
  EXPECT_EQ(disturb(job, "KILL", 0), 1);
  expect_ended_by("rank 0 ended on signal 9");
}

TEST_F(Ranks, AJobThatEndsInOrderIsNotAborted) {
  EXPECT_EQ(
      shell("\"$BENCH_MPIEXEC\" -n 2 sh -c '\"$@\"; status=$?; sleep 1; echo \"went on after $status\"' sh "
            "$B --init absent"),
      0);
  EXPECT_THAT(out, AllOf(HasSubstr("went on after 2\n"), HasSubstr("went on after 0\n")));
}

}  // namespace
}  // namespace bench::cli
