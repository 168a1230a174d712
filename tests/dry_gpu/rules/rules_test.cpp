// The dry GPU is only worth having if it catches the mistakes that a GPU would punish. This program runs on
// it.
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "backends/backends.h"
#include "bench/device/device.h"
#include "dry_gpu/log.h"
#include "support/scratch.h"

namespace bench {
namespace {

class DryRules : public testing::Test {
 protected:
  /// Those that capturing this step breaks.
  std::vector<std::string> broken_by(const Step& step) {
    for (int64_t i = 0; i < Device::kRehearsals; ++i) step();
    EXPECT_THAT(log().broken_rules, testing::IsEmpty()) << "outside a capture it is sound";
    const std::string error = error_of<std::exception>([&] { device->capture(step)(); });
    EXPECT_EQ(error == "nothing was thrown", log().broken_rules.empty()) << error;
    return log().broken_rules;
  }
  DryLog log() const { return DryLog(scratch.path("log")); }
  static auto only(const char* rule) { return testing::ElementsAre(HasSubstr(rule)); }

  void add_on(c10::Stream stream) const {
    const c10::StreamGuard on_it(stream);
    x.add_(1);
  }
  static void make_wait(c10::Stream waiting, c10::Stream working) {
    c10::Event event(c10::kCUDA);
    event.record(working);
    event.block(waiting);
  }

  Scratch scratch;
  ScopedVariable logging{"DRY_LOG", scratch.path("log")};
  std::unique_ptr<Device> device = open_device(DeviceId::gpu(0));
  torch::Tensor x = torch::ones({8}, device->handle());
  c10::impl::VirtualGuardImpl cuda{c10::kCUDA};
  c10::Stream own = cuda.getStream(device->handle());
  c10::Stream other = cuda.getStreamFromGlobalPool(device->handle(), /*isHighPriority=*/true);
};

TEST_F(DryRules, ASoundStepBreaksNoneAndHasItsLaunchesLogged) {
  EXPECT_THAT(broken_by([&] {
                make_wait(other, own);
                add_on(other);
                make_wait(own, other);
                x.neg_();
              }),
              testing::IsEmpty());
  EXPECT_THAT(log().step(), testing::ElementsAre(HasSubstr("_add<float>"), HasSubstr("neg_kernel")));
}

// Checkpointing rests on this. A dropout kernel's mask follows from the generator's state at its launch.
TEST_F(DryRules, DrawsCanBeSetBackInsideACapture) {
  const at::Generator generator = at::globalContext().defaultGenerator(device->handle());
  const auto after_dropout = [&] {
    torch::dropout(x, 0.5, /*train=*/true);
    return generator.get_state();
  };
  EXPECT_THAT(broken_by([&] {
                after_dropout();
                const Step rewind = device->save_draws();
                const torch::Tensor first = after_dropout();
                EXPECT_FALSE(after_dropout().equal(first));
                rewind();
                EXPECT_TRUE(after_dropout().equal(first));
              }),
              testing::IsEmpty());
}

TEST_F(DryRules, AReadBackInsideACaptureIsCaught) {
  // It goes through pinned memory, which a graph may copy to, and then waits.
  EXPECT_THAT(broken_by([&] { x.sum().item<float>(); }), only("a wait for a stream inside its capture"));
  EXPECT_THAT(error_of<c10::Error>([&] { device->capture([&] { x.neg().cpu(); }); }),
              HasSubstr("during CUDA graph capture"));
}

TEST_F(DryRules, ALaunchOnTheWrongStreamIsCaught) {
  EXPECT_THAT(broken_by([&] {
                x.neg_();
                add_on(cuda.getDefaultStream(device->handle()));
              }),
              only("work on a stream outside the capture"));
}

TEST_F(DryRules, AStreamThatIsNotWaitedForIsCaught) {
  EXPECT_EXIT(
      {
        broken_by([&] {
          make_wait(other, own);
          add_on(other);
        });
        std::_Exit(0);  // LibTorch does not recover from this
      },
      testing::ExitedWithCode(0), "BROKEN a capture ends before it has waited");
}

TEST_F(DryRules, OurKernelOnAnotherGpusStreamIsCaught) {
  const Step toggle = [kernel = device->load_kernel("extern \"C\" __global__ void toggle() {}", "toggle")] {
    kernel(1, nullptr);
  };
  toggle();
  const c10::DeviceGuard elsewhere(torch::Device(torch::kCUDA, 1));
  EXPECT_THAT(error_of(toggle), HasSubstr("cuLaunchKernel failed"));
  EXPECT_THAT(log().broken_rules, only("a launch on another GPU's stream: toggle"));
}

}  // namespace
}  // namespace bench
