#include "bench/device/failure.h"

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
}

}  // namespace
}  // namespace bench
