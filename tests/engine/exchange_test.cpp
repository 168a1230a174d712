// The buckets on the simulated accelerator. Real ranks are in tests/cli/ranks_test.cpp.
#include "bench/engine/trainer.h"
#include "bench/models/watch.h"
#include "support/runs.h"

namespace bench {
namespace {

/// As if a second rank had the same gradients, which arrive only when they are waited for.
struct Twin : Reducer, Watcher {
  std::string library() const override { return "twin"; }
  void start(const torch::Tensor& values) override {
    started.push_back(values);
    early += waiting ? 0 : 1;
  }
  void finish() override {
    for (const torch::Tensor& values : std::exchange(started, {})) values.mul_(2);
  }
  void phase(const char* name) override { waiting = name == std::string("communication"); }

  std::vector<torch::Tensor> started;
  bool waiting = false;
  int early = 0;
};

TEST(Accelerator, BucketsStartDuringBackwardAndGiveTheSum) {
  for (const char* engine : {"eager", "tuned"}) {
    const Spec spec = small_spec("resnet", engine);
    configure_process(spec);
    const auto device = open_accelerator();
    const Batch batch{torch::rand({4, 1, 8, 8}).to(device->handle()), torch::arange(4).to(device->handle())};
    Twin twin;
    const auto gradient = [&](Reducer* reducer) {
      torch::manual_seed(0);
      const auto network = find_model("resnet").build(spec, {}, {.classes = 10});
      Trainer trainer(*network, spec, *device);
      trainer.exchange_through(reducer);
      trainer.set_lr(0);
      const Scoped<Watcher*> watching(active_watcher, &twin);
      for (int step = 0; step < 2; ++step) trainer.train(batch, 0.5);
      std::vector<torch::Tensor> parts;
      for (const torch::Tensor& parameter : network->parameters())
        parts.push_back(parameter.grad().cpu().flatten());
      return torch::cat(parts);
    };
    const torch::Tensor alone = gradient(nullptr);
    EXPECT_LE(((gradient(&twin) - alone).norm() / alone.norm()).item<double>(),
              accelerator_is_simulated() ? 0 : 1e-2)
        << engine;
    EXPECT_GE(twin.early, 2 * 4) << "11 million values make several buckets";
  }
}

// On a GPU this is NCCL, which one GPU cannot run with two ranks.
TEST(Accelerator, TheDevicesOwnReducerLeavesAGroupOfOneAsItWas) {
  const auto device = open_accelerator();
  Group alone;
  const std::unique_ptr<Reducer> reducer = device->open_reducer(alone);
  const torch::Tensor values = torch::ones({1 << 20}).to(device->handle()).mul_(3);
  reducer->start(values);
  reducer->finish();
  EXPECT_EQ(values.mean().item<float>(), 3);
  EXPECT_EQ(reducer->library(), accelerator_is_simulated() ? "MPI" : "NCCL");
}

}  // namespace
}  // namespace bench
