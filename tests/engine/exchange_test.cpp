// The buckets on the simulated accelerator. Real ranks are in tests/cli/ranks_test.cpp.
#include "backends/backends.h"
#include "bench/training/watch.h"
#include "support/runs.h"
#include "training/engine/trainer.h"

namespace bench {
namespace {

/// As if a second rank had the same gradients, which arrive only when they are waited for.
struct Twin : Reducer, Watcher {
  std::string library() const override { return "twin"; }
  std::vector<Traffic> traffic() const override { return {}; }
  void clear_traffic() override {}
  void queue(Ticket /*ticket*/, Collective /*collective*/, const torch::Tensor& values,
             const torch::Tensor& /*part*/) override {
    started.push_back(values);
    early += waiting ? 0 : 1;
  }
  void await(Ticket /*ticket*/, Collective /*collective*/) override {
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
      Trainer trainer(*network, spec, *device, &recipe_of(spec));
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

TEST(Simulated, GradientsThatKernelsWriteInPlaceAreExchangedToo) {
  const ScopedVariable kernels("BENCH_GPU_KERNELS", "always");
  SimulatedDevice device(OwnKernels::yes);
  for (const auto& [model, parts] : {std::pair("gpt2", 1), {"llama", 2}, {"vit", 1}, {"vit", 2}}) {
    Spec spec = small_spec(model, "tuned");
    spec.precision = Precision::bf16;
    const Data data = find_model(model).load(spec, {});
    const Batch host = first_samples(data.train, 2);
    const Batch batch{host.inputs.to(device.handle()), host.targets.to(device.handle())};
    const auto gradients = [&](Reducer* reducer) {
      torch::manual_seed(0);
      const auto network = build_network(find_model(model), spec, {}, data, device.handle());
      for (const torch::Tensor& parameter : network->parameters())
        parameter.detach().add_(0.01);  // ViT's head is zeros
      Trainer trainer(*network, spec, device, &recipe_of(spec));
      trainer.exchange_through(reducer);
      for (int part = 0; part < parts; ++part)
        trainer.train(batch, (reducer != nullptr ? 0.5 : 1) / parts, {part, part + 1 == parts});
      std::vector<torch::Tensor> all;
      for (const torch::Tensor& parameter : network->parameters())
        all.push_back(parameter.grad().cpu().flatten());
      return torch::cat(all);
    };
    Twin twin;
    EXPECT_TRUE(gradients(&twin).equal(gradients(nullptr))) << model << " " << parts;
  }
}

TEST(Accelerator, AParameterThatNoRankUsedIsLeftAlone) {
  const Spec spec = small_spec("lenet", "tuned", "adamw");
  const auto device = open_accelerator();
  const auto network = find_model("lenet").build(spec, {}, {.classes = 10});
  const torch::Tensor spare = network->register_parameter("spare", torch::ones({3}));
  Twin twin;
  Trainer trainer(*network, spec, *device, &recipe_of(spec));
  trainer.exchange_through(&twin, {spare});
  trainer.train({torch::rand({4, 1, 28, 28}).to(device->handle()), torch::arange(4).to(device->handle())},
                0.5);
  EXPECT_EQ(trainer.parameters_without_gradient(), 1);
  EXPECT_TRUE(spare.cpu().equal(torch::ones({3})));
}

// On a GPU this is NCCL, which one GPU cannot run with two ranks.
TEST(Accelerator, TheDevicesOwnReducerLeavesAGroupOfOneAsItWas) {
  const auto device = open_accelerator();
  Group alone;
  const std::unique_ptr<Reducer> reducer = device->open_reducer(alone);
  const torch::Tensor values = torch::ones({1 << 20}).to(device->handle()).mul_(3);
  const torch::Tensor sums = torch::zeros_like(values);
  reducer->start(Collective::all_reduce, values);
  reducer->finish();
  reducer->wait(reducer->start(Collective::reduce_scatter, values, sums));
  reducer->wait(reducer->start(Collective::all_gather, sums));
  EXPECT_EQ(sums.mean().item<float>(), 3);
  EXPECT_EQ(reducer->library(), accelerator_is_simulated() ? "simulated" : "NCCL");
}

TEST(Accelerator, ASumAndItsWaitCanBeCaptured) {
  const auto device = open_accelerator();
  Group alone;
  const std::unique_ptr<Reducer> reducer = device->open_reducer(alone);
  const torch::Tensor values = torch::zeros({1 << 24}).to(device->handle());
  const Step step = [&] { reducer->wait(reducer->start(Collective::all_reduce, values.add_(1))); };
  reducer->clear_traffic();
  for (int64_t i = 0; i < Device::kRehearsals; ++i) step();
  const Step replay = device->capture(step);
  reducer->clear_traffic();
  const double began_s = steady_s();
  for (int i = 0; i < 5; ++i) replay();
  const Traffic sums = reducer->traffic().at(0);
  EXPECT_EQ(std::pair(sums.calls, sums.bytes), std::pair(int64_t{5}, int64_t{5} << 26));
  if (!accelerator_is_simulated()) {
    for (const double seconds : {sums.wait_s, sums.busy_s})
      EXPECT_THAT(seconds, AllOf(testing::Gt(0), testing::Lt(steady_s() - began_s)));
  }
  EXPECT_EQ(values[7].item<float>(), Device::kRehearsals + 5);
}

/// Rank 0 of two, where the other has the same samples.
struct Mirrored : Group {
  Shard shard() const override { return {0, 2}; }
  std::vector<std::string> gather(const std::string& mine) override { return {mine, mine}; }
  void start(const Transfer& sum) override {
    if (!training) return;  // the weights, which come from the leader alone
    for (float& value : std::span(static_cast<float*>(sum.whole), sum.values)) value *= 2;
  }
  bool training = false;
};

struct WhenStarted : Observer {
  explicit WhenStarted(bool& flag) : flag_(flag) {}
  void started(const Result& /*header*/) override { flag_ = true; }
  bool& flag_;
};

TEST(Simulated, RanksReplayTheirExchangeAndStillTimeTheWait) {
  const auto run_as_rank = [](SimulatedDevice& device, const char* engine, const char* command) {
    Spec spec = small_spec("lenet", engine);
    spec.command = command;
    spec.ranks = 2;
    spec.steps = 15;
    Mirrored group;
    WhenStarted observer(group.training);
    device.charge_exchanges(1000);
    return run({spec}, group, observer, &device);
  };
  const Result eager = run_as_rank(*std::make_unique<SimulatedDevice>(), "eager", "train");
  for (const std::string command : {"train", "profile"}) {
    SimulatedDevice device;
    const Result tuned = run_as_rank(device, "tuned", command.c_str());
    ASSERT_EQ(tuned.status, Status::ok) << notes_of(tuned);
    EXPECT_EQ(device.graph_launches(), 15 - (tuned.profile ? tuned.profile->steps : 0));
    EXPECT_THAT(tuned.step_loss, near(eager.step_loss, 1e-5));
    EXPECT_NEAR(*tuned.summary.comm_s, 15 * 1000, 500);
    EXPECT_THAT(*tuned.summary.compute_s, AllOf(testing::Gt(0), testing::Lt(500)));
    EXPECT_EQ(tuned.verdict->bound, "communication");
  }
}

}  // namespace
}  // namespace bench
