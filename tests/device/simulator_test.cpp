// The simulator is only worth having if it catches the mistakes that a GPU would punish.
#include "ops/torch_settings.h"
#include "support/runs.h"

namespace bench {
namespace {

class Simulator : public testing::Test {
 protected:
  SimulatedDevice device;
  torch::Tensor on_device(const torch::Tensor& tensor) const { return tensor.to(device.handle()); }
};

TEST_F(Simulator, CatchesATensorLeftOnTheHost) {
  const torch::Tensor outputs = on_device(torch::randn({4, 10}));
  const torch::Tensor labels = torch::arange(4);
  EXPECT_THAT(error_of<c10::Error>([&] { torch::cross_entropy_loss(outputs, labels); }),
              HasSubstr("left on the host"));
  EXPECT_EQ(torch::cross_entropy_loss(outputs, on_device(labels)).item<float>(),
            torch::cross_entropy_loss(outputs.cpu(), labels).item<float>());
}

TEST_F(Simulator, CatchesAReadBackInsideAStep) {
  const torch::Tensor loss = on_device(torch::ones({1}));
  const auto timeline = device.make_timeline();
  timeline->mark();
  EXPECT_THAT(error_of<c10::Error>([&] { loss.item<float>(); }), HasSubstr("read-back inside"));
  EXPECT_THAT(error_of<c10::Error>([&] { loss.cpu(); }), HasSubstr("read-back inside"));
  EXPECT_THAT(error_of<c10::Error>([&] { device.synchronize(); }), HasSubstr("read-back inside"));
  timeline->synchronize();
  EXPECT_EQ(loss.item<float>(), 1);
  EXPECT_THAT(error_of<c10::Error>([&] { device.capture([&] { loss.item<float>(); }); }),
              HasSubstr("during capture"));
}

TEST_F(Simulator, CatchesAnAsynchronousCopyFromUnpinnedMemory) {
  EXPECT_THAT(error_of<c10::Error>([&] { torch::ones({2}).to(device.handle(), true); }),
              HasSubstr("not pinned"));
}

TEST_F(Simulator, AutocastsWhatCudaDoes) {
  std::vector<std::string> differing;
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const c10::OperatorHandle op = *c10::Dispatcher::singleton().findOp(name);
    if (op.hasKernelForDispatchKey(c10::DispatchKey::AutocastPrivateUse1) !=
        op.hasKernelForDispatchKey(c10::DispatchKey::AutocastCUDA))
      differing.push_back(name.name);
  }
  // CUDA has these beside the lists.
  EXPECT_THAT(differing, testing::Each(testing::ContainsRegex("cudnn|binary_cross_entropy$|linalg_")));
  const torch::Tensor x = on_device(torch::ones({2, 2, 2}));
  const Autocast autocast(device.handle().type(), torch::kBFloat16);
  const torch::Tensor product = x.bmm(x);
  EXPECT_EQ(product.scalar_type(), torch::kBFloat16);
  EXPECT_EQ(product.softmax(0).scalar_type(), torch::kFloat);
}

TEST_F(Simulator, ExposesALearningRateFrozenByCapture) {
  torch::Tensor weight = on_device(torch::zeros({1})).requires_grad_();
  weight.mutable_grad() = on_device(torch::ones({1}));
  torch::optim::SGD optimizer({weight}, 1.0);
  const Step step = device.capture([&] { optimizer.step(); });
  EXPECT_EQ(weight.item<float>(), 0) << "capturing must train nothing";
  optimizer.param_groups()[0].options().set_lr(0.25);
  step();
  EXPECT_EQ(weight.item<float>(), -1);
  optimizer.step();
  EXPECT_EQ(weight.item<float>(), -1.25);
}

}  // namespace
}  // namespace bench
