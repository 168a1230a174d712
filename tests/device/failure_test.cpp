#include "ops/device/failure.h"

#include <ATen/ops/empty.h>

#include "bench/base/error.h"
#include "support/scratch.h"

namespace bench {
namespace {

TEST(Failure, IsTheCauseAndNotTheTracebackOrTheAdviceAfterIt) {
  const std::string advice =
      "\nCUDA kernel errors might be asynchronously reported at some other API call.\n"
      "Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.\n\n";
  const std::string traceback =
      "The following operation failed in the TorchScript interpreter.\n"
      "Traceback of TorchScript (most recent call last):\n"
      "    raise ValueError: in the source\n    ~~~~ <--- HERE\nRuntimeError: ";
  const std::string cause = "CUDA error: out of memory";
  EXPECT_EQ(failure_text(std::runtime_error(cause + advice)), cause);
  const std::runtime_error scripted(traceback + cause + advice);
  EXPECT_EQ(failure_text(scripted), "RuntimeError: " + cause);
  EXPECT_TRUE(is_out_of_memory(scripted));
  for (const char* words : {"CUDA error: out of memory", "CUDA driver error: out of memory",
                            "CUDA out of memory. Tried to allocate 2.00 GiB", "std::bad_alloc"})
    EXPECT_TRUE(is_from_allocator(std::runtime_error(traceback + words))) << words;
}

TEST(Failure, IsNotOutOfMemoryBecauseAFileSaysSo) {
  EXPECT_FALSE(is_out_of_memory(Error("'out of memory/mine.pt2' is damaged; export it again")));
  EXPECT_FALSE(is_from_allocator(std::runtime_error("data/CUDA error: out of memory is missing")));
  EXPECT_TRUE(is_from_allocator(std::bad_alloc()));
  try {
    at::empty({int64_t{1} << 60}, at::kByte);
    FAIL() << "an exbibyte was allocated";
  } catch (const c10::Error& error) {
    EXPECT_TRUE(is_from_allocator(error)) << failure_text(error);
  }
}

}  // namespace
}  // namespace bench
