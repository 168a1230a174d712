// What can be shown of NVRTC and NCCL without a GPU.
#include "bench/device/cuda.h"
#include "bench/workloads/function/casadi.h"
#include "bench/workloads/function/cuda_source.h"
#include "support/scratch.h"
#include "workloads/function/random/random_function.h"

namespace bench::function {
namespace {

TEST(Nvrtc, CompilesEveryOperationAndAFunctionInSeveralPartsForHopper) {
  const Scratch scratch;
  save_random_function(scratch.path("f"), 0, /*with_erfinv=*/true);
  for (const auto& function : {load(scratch.path("f")), builtin("1e4")}) {
    const std::string code = compile_for_gpu(cuda_source(function->program()), 90);
    EXPECT_TRUE(code.starts_with("\177ELF"));
    EXPECT_NE(code.find(std::string(".text.") + kEntry), std::string::npos);
  }
  EXPECT_THAT(error_of([] { compile_for_gpu("nonsense", 90); }), HasSubstr("NVRTC failed"));
}

TEST(Nvrtc, CompilesTheStopwatchFromTuringToBlackwell) {
  for (const int64_t capability : {75, 90, 120})
    EXPECT_THAT(compile_for_gpu(kStopwatchSource, capability), HasSubstr(".text.toggle"));
}

TEST(Nccl, IsLinked) {
  EXPECT_THAT(cuda_libraries(),
              testing::Contains(testing::Pair("NCCL", testing::Optional(testing::StartsWith("2.")))));
}

}  // namespace
}  // namespace bench::function
