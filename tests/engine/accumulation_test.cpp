#include "support/runs.h"
#include "training/engine/trainer.h"

namespace bench {
namespace {

// An epoch of 130 samples ends with a step of three whole batches and a part of one.
TEST(Accelerator, FourAccumulatedBatchesOfThreeAreABatchOfTwelve) {
  for (const char* model : {"lenet", "lstm", "mlp", "gpt2", "llama", "vit"}) {
    for (const char* engine : {"eager", "tuned"}) {
      Spec spec = small_spec(model, engine);
      spec.epochs = 2;
      spec.lr = std::min(spec.lr, 0.05);
      spec.batch_size = 12;
      const Result whole = run_on(*open_accelerator(), spec);
      spec.batch_size = 3;
      spec.accumulate = 4;
      const Result parts = run_on(*open_accelerator(), spec);
      ASSERT_EQ(parts.status, Status::ok) << model << notes_of(parts);
      EXPECT_THAT(parts.step_loss, near(whole.step_loss, accelerator_is_simulated() ? 2e-5 : 1e-3))
          << model << " " << engine;
      EXPECT_EQ(parts.summary.samples, whole.summary.samples);
    }
  }
}

TEST(Simulated, AnAccumulatedStepIsOneReplay) {
  Spec spec = small_spec("gpt2", "tuned", "adamw");
  spec.batch_size = 3;
  spec.accumulate = 4;
  spec.steps = 5;
  SimulatedDevice device;
  ASSERT_EQ(run_on(device, spec).status, Status::ok);
  EXPECT_EQ(device.graph_launches(), 5);
}

TEST(Accumulation, AStepLargerThanTheDataIsSaidToBeCut) {
  Spec spec = small_spec("lenet");
  spec.limit = 12;
  spec.batch_size = 3;
  for (spec.accumulate = 4; spec.accumulate <= 5; ++spec.accumulate)
    EXPECT_EQ(run_on_cpu(spec).has_note("step_reduced"), spec.accumulate == 5);
}

struct CountingReducer : Reducer {
  std::string library() const override { return "counting"; }
  std::vector<Traffic> traffic() const override { return {}; }
  void clear_traffic() override {}
  void queue(Ticket /*ticket*/, Collective /*collective*/, const torch::Tensor& whole,
             const torch::Tensor& /*part*/) override {
    sent += whole.numel();
  }
  void await(Ticket /*ticket*/, Collective /*collective*/) override { ++waits; }

  int64_t sent = 0;
  int waits = 0;
};

TEST(Accumulation, ExchangesGradientsOnceAnUpdate) {
  const Spec spec = small_spec("lenet");
  const auto exchanged = [&](int64_t parts) {
    const auto network = find_model("lenet").build(spec, {}, {.classes = 10});
    const Device cpu;
    CountingReducer reducer;
    Trainer trainer(*network, spec, cpu, &recipe_of(spec));
    trainer.exchange_through(&reducer);
    for (int64_t part = 0; part < parts; ++part)
      trainer.train({torch::rand({3, 1, 28, 28}), torch::arange(3)}, 0.25, {part, part + 1 == parts});
    return std::pair(reducer.sent, reducer.waits);
  };
  EXPECT_GE(exchanged(1).first, 61706);
  EXPECT_EQ(exchanged(4), exchanged(1));
}

}  // namespace
}  // namespace bench
