#pragma once

#include "cli/program.h"
#include "log.h"

namespace bench::cli {

/// Runs the real bench on the dry GPU. No value or time means anything there.
class DryRun : public Program {
 protected:
  /// `variables` are as a shell takes them. A broken rule fails the test.
  int on_gpu(const std::string& variables, const std::string& arguments) {
    // What is read back is zero, so a race would be decided by noise.
    const int status =
        shell("rm -f log r; export LD_PRELOAD=$BENCH_DRY_GPU DRY_LOG=$PWD/log BENCH_GPU_KERNELS=always;" +
              variables + " ./bench " + arguments);
    EXPECT_THAT(log().broken_rules, testing::IsEmpty()) << arguments;
    return status;
  }

  /// Those of a command that must succeed, on a GPU, with every kernel compiled.
  std::vector<Result> runs(const std::string& variables, const std::string& arguments) {
    EXPECT_EQ(on_gpu(variables, arguments + " --json r"), 0) << arguments << "\n" << out;
    std::vector<Result> all = saved("r");
    for (const Result& run : all) {
      EXPECT_TRUE(run.machine.gpu && run.summary.steps > 0) << out;
      EXPECT_FALSE(run.has_note("kernel_fault") || run.has_note("no_verdict")) << out;
    }
    return all;
  }

  DryLog log() const { return DryLog(scratch.path("log")); }

  static double gibibytes(const Result& run) {
    return static_cast<double>(run.summary.peak_device_memory_bytes.value()) / (1 << 30);
  }
};

}  // namespace bench::cli
