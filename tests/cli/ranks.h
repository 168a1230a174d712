#pragma once

#include "backends/ranks/ranks.h"
#include "program.h"

namespace bench::cli {

/// Real MPI processes.
class Ranks : public Program {
 protected:
  void SetUp() override {
    if (!mpi_problem().empty()) GTEST_SKIP() << mpi_problem();
  }

  void expect_the_same_training(const Result& one, const Result& many, double tolerance) {
    SCOPED_TRACE(testing::Message() << many.spec.model << " " << many.spec.engine << " on "
                                    << many.spec.ranks);
    ASSERT_EQ(many.status, Status::ok);
    EXPECT_THAT(many.step_loss, testing::Pointwise(testing::DoubleNear(tolerance), one.step_loss));
    EXPECT_NEAR(*many.epochs.back().test_loss, *one.epochs.back().test_loss, tolerance);
    EXPECT_NEAR(*many.summary.test_metric / *one.summary.test_metric, 1, 1e-4);
    int64_t samples = 0;
    for (const RankResult& rank : many.ranks) samples += rank.samples;
    EXPECT_EQ(samples, one.summary.samples);
    EXPECT_EQ(many.summary.samples, one.summary.samples);
    EXPECT_GT(many.summary.comm_s, 0);
  }

  /// Starts `command` in the background and, after its second epoch, signals the process of one rank.
  int disturb(const std::string& command, const std::string& signal, int rank) {
    return shell(
        command +
        " --timeout 2 --json r > log & job=$!; await '^    2 ' log;"
        "ranks() { for p in /proc/[0-9]*; do [ $p/cwd -ef . ] && grep -qs bench $p/comm && echo ${p##*/}; "
        "done; };"
        "for p in $(ranks); do [ \"$(tr '\\0' '\\n' < /proc/$p/cmdline | tail -n 1)\" = " +
        std::to_string(rank) + " ] || grep -qsaxz PMI_RANK=" + std::to_string(rank) +
        " /proc/$p/environ && victim=\"$victim $p\"; done 2>/dev/null;"
        "for p in $victim; do grep -qs \"^PPid:.$p$\" /proc/*/status || kill -" +
        signal +
        " $p; done;"
        "SECONDS=0; wait $job; status=$?; [ $SECONDS -lt 30 ] || echo too slow;"
        "left() { for p in $(ranks); do grep -qs bench /proc/$p/comm && return; done; false; };"
        "for _ in $(seq 100); do left || exit $status; sleep 0.05; done; echo left behind; exit $status");
  }

  void expect_ended_by(const std::string& message) {
    EXPECT_THAT(out, AllOf(HasSubstr(message), Not(HasSubstr("too slow")), Not(HasSubstr("left behind"))));
    EXPECT_EQ(saved("r").at(0).status, Status::failed);
    EXPECT_GE(saved("r")[0].epochs.size(), 1U);
  }
};

}  // namespace bench::cli
