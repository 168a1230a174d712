// What can be shown of NVRTC and NCCL without a GPU.
#include <future>

#include "backends/cuda/cuda.h"
#include "backends/cuda/kernels/gpu_catalogue.h"
#include "bench/base/files.h"
#include "support/scratch.h"
#include "workloads/casadi/casadi.h"
#include "workloads/casadi/cuda_source.h"
#include "workloads/function/random/random_function.h"

namespace bench::function {
namespace {

TEST(Nvrtc, CompilesEveryOperationAndAFunctionInSeveralPartsForHopper) {
  const Scratch scratch;
  save_random_function(scratch.path("f"), 0, /*with_erfinv=*/true);
  for (const auto& function : {load(scratch.path("f")), builtin("1e4")}) {
    const std::string code = compile_for_gpu(cuda_source(function->algorithm()), 90);
    EXPECT_TRUE(code.starts_with("\177ELF"));
    EXPECT_NE(code.find(std::string(".text.") + kEntry), std::string::npos);
  }
  EXPECT_THAT(error_of([] { compile_for_gpu("nonsense", 90); }), HasSubstr("NVRTC failed"));
}

TEST(Nvrtc, CompilesTheStopwatchFromTuringToBlackwell) {
  for (const int64_t capability : {75, 90, 120})
    EXPECT_THAT(compile_for_gpu(kStopwatchSource, capability), HasSubstr(".text.toggle"));
}

TEST(Nvrtc, AnUnknownGpuGetsItsGenerationsCode) {
  EXPECT_EQ(compile_for_gpu(kStopwatchSource, 97), compile_for_gpu(kStopwatchSource, 90));
}

TEST(Nvrtc, CompilesEveryKernelForEachArchitectureWithoutSpills) {
  std::vector<std::future<CompiledKernels>> compiling;
  for (const int capability : {70, 75, 80, 90, 120}) {
    // CUDA 13 has nothing for Volta, and CUDA 12.6 nothing for Blackwell.
    if (std::ranges::count(nvrtc_capabilities(), capability) > 0)
      compiling.push_back(std::async(std::launch::async, compile_kernels, gpu::kernel_names(), capability));
  }
  ASSERT_GE(compiling.size(), 4U);
  for (auto& architecture : compiling) {
    const CompiledKernels compiled = architecture.get();
    for (const std::string& symbol : compiled.symbols) {
      const size_t report = compiled.log.find("Function properties for " + symbol);
      ASSERT_NE(report, std::string::npos) << symbol;
      EXPECT_THAT(compiled.log.substr(report, symbol.size() + 120),
                  HasSubstr(" 0 bytes stack frame, 0 bytes spill stores"))
          << compiled.log.substr(compiled.log.find("sm_"), 6);
    }
  }
}

TEST(Nvrtc, AKernelIsCompiledOnceUnlessItsFileIsDamaged) {
  const CompiledKernels first = cached_kernel("rope<Half>", 90);
  EXPECT_FALSE(first.log.empty());
  const CompiledKernels again = cached_kernel("rope<Half>", 90);
  EXPECT_TRUE(again.log.empty());
  EXPECT_EQ(again.code, first.code);
  EXPECT_EQ(again.symbols, first.symbols);

  const io::Path file = *std::filesystem::directory_iterator(io::cache_dir() / "kernels");
  for (const size_t size : {first.code.size(), size_t{0}}) {
    std::filesystem::resize_file(file, size);
    // NVRTC puts a tag that can differ between compilations into private symbols' names.
    const CompiledKernels anew = cached_kernel("rope<Half>", 90);
    EXPECT_FALSE(anew.log.empty());
    EXPECT_EQ(anew.code.size(), first.code.size());
    EXPECT_EQ(cached_kernel("rope<Half>", 90).code, anew.code);
  }
  EXPECT_THAT(cached_kernel("rope<Half>", 80).log, testing::HasSubstr("sm_80"));
  EXPECT_NE(cached_kernel("rope<Bf16>", 90).symbols, first.symbols);
}

TEST(Nccl, IsLinked) {
  EXPECT_THAT(cuda_libraries(),
              testing::Contains(testing::Pair("NCCL", testing::Optional(testing::StartsWith("2.")))));
}

}  // namespace
}  // namespace bench::function
