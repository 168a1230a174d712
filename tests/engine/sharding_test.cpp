// A group of one still gathers and scatters. Real ranks are in tests/cli/sharding_test.cpp.
#include "training/adaptations/sharding.h"
#include "support/runs.h"
#include "training/engine/trainer.h"

namespace bench {
namespace {

/// With enough blocks that they take turns in the memory that they are gathered into.
Spec deep_spec(const std::string& model, const std::string& engine) {
  Spec spec = small_spec(model, engine, "adamw");
  spec.parameters["num_layers"] = 5;
  spec.lr = 0.05;
  spec.epochs = 2;
  spec.limit = 11;
  spec.batch_size = 2;
  spec.accumulate = 2;
  return spec;
}

TEST(Accelerator, ShardingLeavesTheLossesAsTheyWere) {
  for (const auto& [model, engine, lora, checkpointing] :
       {std::tuple("llama", "eager", 0, Checkpointing::off),
        {"gpt2", "tuned", 0, Checkpointing::on},
        {"qwen", "tuned", 2, Checkpointing::off}}) {
    Spec spec = deep_spec(model, engine);
    spec.lora = lora;
    spec.checkpointing = checkpointing;
    const Result whole = run_on(*open_accelerator(), spec);
    EXPECT_GT(loss_gap(whole, run_on(*open_accelerator(), frozen(spec))), 1e-3) << model;
    for (const ShardMode mode : {ShardMode::optimizer, ShardMode::full}) {
      spec.shard = mode;
      const Result sharded = run_on(*open_accelerator(), spec);
      ASSERT_EQ(sharded.epochs.size(), 2U) << notes_of(sharded);
      EXPECT_THAT(sharded.step_loss, near(whole.step_loss, 1e-4)) << model << " " << to_string(mode);
      EXPECT_NEAR(*sharded.epochs[1].test_loss, *whole.epochs[1].test_loss, 1e-4) << model;
    }
  }
}

TEST(Simulated, AShardedGraphCountsItsCollectivesInSixteenBits) {
  Spec spec = deep_spec("llama", "tuned");
  spec.accumulate = 1;
  spec.limit = 10;
  spec.precision = Precision::bf16;
  SimulatedDevice device(OwnKernels::yes);
  const Result whole = run_on(device, spec);
  spec.shard = ShardMode::full;
  spec.exchange = WeightType::bf16;
  const Result run = run_on(device, spec);
  EXPECT_THAT(run.step_loss, near(whole.step_loss, 0.02)) << notes_of(run);
  EXPECT_EQ(run.model.flops_per_sample, whole.model.flops_per_sample);
  ASSERT_EQ(run.collectives.size(), 3U);
  const Traffic& scatters = run.collectives[1];
  // The embedding and the norms, and each block; and again those blocks that the last two have replaced.
  EXPECT_EQ(scatters.calls, run.summary.steps * (2 + 5));
  EXPECT_EQ(run.collectives[2].calls, run.summary.steps * (2 + 5 + 3));
  EXPECT_THAT(scatters.bytes / run.summary.steps,
              AllOf(testing::Ge(2 * run.model.parameters), testing::Lt(3 * run.model.parameters)));
}

/// One of several ranks, for what takes no exchange.
struct OneOf : Group {
  explicit OneOf(Shard own) : place(own) {}
  Shard shard() const override { return place; }
  Shard place;
};

/// The bytes of all the memory that a built network's parameters and pieces lie in.
size_t held_bytes(const Network& network) {
  std::map<const void*, size_t> held;
  for (const torch::Tensor& one : network.parameters()) held[one.storage().data()] = one.storage().nbytes();
  for (const Bucket& bucket : network.sharding->shards().buckets())
    held[bucket.piece.storage().data()] = bucket.piece.storage().nbytes();
  size_t bytes = 0;
  for (const auto& [address, size] : held) bytes += size;
  return bytes;
}

TEST(Sharding, ARankDrawsOrLoadsOnlyItsOwnPartOfTheSameWeights) {
  Spec spec = deep_spec("gpt2", "eager");
  spec.parameters["num_layers"] = 24;
  spec.parameters["hidden_size"] = 136;  // so that a matrix is more than one chunk of draws
  const Model& model = find_model("gpt2");
  const Data data = model.load(spec, {});
  torch::manual_seed(1);
  const auto whole = build_network(model, spec, {}, data);
  const Scratch scratch;
  save_weights(*whole, model.weight_names, scratch.path("w.safetensors"));
  int64_t values = 0;
  for (const torch::Tensor& parameter : whole->parameters()) values += parameter.numel();

  spec.shard = ShardMode::full;
  for (const bool loads : {false, true}) {
    std::map<std::string, std::vector<torch::Tensor>> parts;
    for (int64_t rank = 0; rank < 3; ++rank) {
      OneOf group({rank, 3});
      torch::manual_seed(loads ? 2 : 1);
      const auto network = build_network(model, spec, {.init = loads ? scratch.path("w.safetensors") : ""},
                                         data, torch::kCPU, &group);
      EXPECT_LT(held_bytes(*network), 4 * values / 2);
      for (const auto& item : network->named_parameters()) {
        if (item->dim() == 2) parts[item.key()].push_back(own_values(*network, *item));
      }
    }
    for (const auto& [name, own] : parts)
      EXPECT_TRUE(torch::cat(own).equal(whole->named_parameters()[name].flatten())) << name;
  }
}

TEST(Sharding, AParameterThatNoSampleReachesStaysAndOneThatIsMissedIsRefused) {
  Spec spec = small_spec("lenet", "eager", "adamw");
  spec.shard = ShardMode::optimizer;
  const Batch batch{torch::rand({4, 1, 28, 28}), torch::arange(4)};
  for (const bool known : {true, false}) {
    const auto network = find_model("lenet").build(spec, {}, {.classes = 10});
    const torch::Tensor spare = network->register_parameter("spare", torch::ones({3}));
    Group alone;
    const Device cpu;
    shard(*network, spec, recipe_of(spec), alone, torch::kCPU);
    if (known) network->sharding->leave_out({spare});
    Trainer trainer(*network, spec, cpu, &recipe_of(spec));
    if (!known) {
      EXPECT_THAT(error_of([&] { trainer.train(batch); }), HasSubstr("the same parameters in every step"));
      continue;
    }
    trainer.train(batch);
    EXPECT_EQ(trainer.parameters_without_gradient(), 1);
    EXPECT_TRUE(spare.equal(torch::ones({3})));
  }
}

}  // namespace
}  // namespace bench
