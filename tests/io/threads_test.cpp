#include "base/host/host.h"
#include "support/scratch.h"

namespace bench::io {
namespace {

/// A machine whose CPUs are all hyper-threads of one core, or each a core of its own.
class Threads : public testing::Test {
 protected:
  void SetUp() override {
    if (cpus < 2) GTEST_SKIP() << "this process has one CPU";
  }
  void lay_out(bool one_core) const {
    for (int cpu = 0; cpu < 1024; ++cpu) {
      root.write("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list",
                 one_core ? "0-1023\n" : std::to_string(cpu) + "\n");
    }
  }
  ThreadCount count(int64_t sharers = 1) const { return default_threads(sharers, root.path()); }

  Scratch root;
  int64_t cpus = cpu_usage().cores;
};

TEST_F(Threads, AreOneForEachPhysicalCoreWithinTheQuota) {
  lay_out(/*one_core=*/true);
  EXPECT_EQ(count(), (ThreadCount{1, "cores"}));
  lay_out(/*one_core=*/false);
  EXPECT_EQ(count(), (ThreadCount{cpus, "cores"}));
  EXPECT_EQ(count(2), (ThreadCount{cpus / 2, "cores"}));
  root.write("proc/self/cgroup", "0::/\n");
  root.write("sys/fs/cgroup/cpu.max", "150000 100000\n");
  EXPECT_EQ(count(), (ThreadCount{1, "quota"}));
}

// What torch.get_num_threads() gives for each.
TEST_F(Threads, FollowPyTorchsVariables) {
  for (const auto& [omp, mkl, expected] : {std::tuple("1", "", ThreadCount{1, "OMP_NUM_THREADS"}),
                                           {" 1,2", "", {1, "OMP_NUM_THREADS"}},
                                           {"2", "1", {1, "MKL_NUM_THREADS"}},
                                           {"1", "2", {2, "MKL_NUM_THREADS"}},
                                           {"5000", "", {cpus, "cores"}},
                                           {"0", "many", {cpus, "cores"}}}) {
    const ScopedVariable open_mp("OMP_NUM_THREADS", omp);
    const ScopedVariable math_library("MKL_NUM_THREADS", mkl);
    EXPECT_EQ(count(), expected) << omp << " and " << mkl;
  }
}

}  // namespace
}  // namespace bench::io
