#include "measure/profile/profile.h"

#include "bench/data/images.h"
#include "bench/measure/loop.h"
#include "bench/training/layers.h"
#include "support/runs.h"
#include "training/engine/engine.h"

namespace bench {
namespace {

const LayerTime& row(const std::vector<LayerTime>& layers, const std::string& name) {
  const auto found = std::ranges::find(layers, name, &LayerTime::name);
  if (found == layers.end()) throw std::runtime_error("no row is named " + name);
  return *found;
}

Spec profile_spec(const std::string& model, const std::string& engine) {
  Spec spec = small_spec(model, engine);
  spec.command = "profile";
  return spec;
}

// GPT-2's blocks keep their inputs alone under checkpointing, and tests/peer counts the rest as PyTorch does.
TEST(Profile, SaysWhatEachLayerKeepsForTheBackwardPass) {
  const std::vector<LayerTime> lenet = run_on_cpu(profile_spec("lenet", "eager")).layers;
  EXPECT_EQ(row(lenet, "conv1").saved_bytes, 32 * 28 * 28 * 4) << "its input, and not its weights";
  Spec spec = profile_spec("gpt2", "eager");
  const int64_t usual = row(run_on_cpu(spec).layers, "h").saved_bytes.value();
  spec.accumulate = 2;
  EXPECT_EQ(row(run_on_cpu(spec).layers, "h").saved_bytes, usual);
  spec.checkpointing = Checkpointing::on;
  EXPECT_EQ(row(run_on_cpu(spec).layers, "h").saved_bytes, 2 * 2 * 32 * 4 * 16 * 4);
  EXPECT_GT(usual, 8 * 2 * 32 * 4 * 16 * 4);
}

/// Time passes only when a test says so.
std::atomic<double> planted_s = 0;

struct PlantedTimeline : Timeline {
  void reset(size_t /*count*/) override { marks.clear(); }
  Mark mark() override {
    marks.push_back(planted_s);
    return marks.size() - 1;
  }
  void wait_for(Mark /*mark*/) override {}
  void synchronize() override {}
  double seconds(Mark from, Mark to) const override { return marks.at(to) - marks.at(from); }
  double wall_s() const override { return planted_s; }
  std::vector<double> marks;
};

struct Delay : torch::autograd::Function<Delay> {
  static Tensor forward(torch::autograd::AutogradContext* /*context*/, const Tensor& x) {
    planted_s += 1;
    return x.clone();
  }
  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* /*context*/,
                                                 torch::autograd::variable_list gradients) {
    planted_s += 4;
    return gradients;
  }
};

struct Slow : torch::nn::Module {
  Tensor forward(const Tensor& x) { return Delay::apply(x * 2) * 0.5; }
};

struct Branch : torch::nn::Module {
  Tensor forward(const Tensor& x) { return relu(add(after(slow(x)), x)); }
  Layer<Slow> slow{*this, "slow"};
  Layer<Linear> after{*this, "after", 10, 10};
  Layer<Add> add{*this, "add"};
  Layer<ReLU> relu{*this, "relu"};
};

struct Planted : Network {
  Tensor forward(Tensor x) override { return branch(first(flatten(x))); }
  Layer<Flatten> flatten{*this, "flatten"};
  Layer<Linear> first{*this, "first", 784, 10};
  Layer<Branch> branch{*this, "branch"};
};

template <class Base>
void expect_delay_in_its_row_alone() {
  struct : Base {
    std::unique_ptr<Timeline> make_timeline() override { return std::make_unique<PlantedTimeline>(); }
  } device;
  Result result{.spec = profile_spec("lenet", "eager")};
  result.spec.steps = 4;
  const Data data = load_images({.data = "synthetic", .limit = 128}, {});
  Planted network;
  const LayerShapes shapes = probe_shapes(network, first_samples(data.train, 1));
  Group alone;
  Engine engine(network, data, result.spec, device, alone,
                {&recipe_of(result.spec), has_test_pass(result.spec)});
  PlantedTimeline timeline;
  Monitor monitor;
  Observer nobody;
  profile_layers(
      network, shapes, device,
      [&](StepHooks* hooks) { run_epochs(engine, {timeline, monitor, nobody, alone}, result, hooks); },
      result);

  EXPECT_EQ(result.profile->step_s, 5);
  const LayerTime& branch = row(result.layers, "branch");
  for (const auto* layers : std::array{&std::as_const(result).layers, &branch.children}) {
    for (const LayerTime& layer : *layers) {
      const bool slow = layer.name == "branch" || layer.name == "branch.slow";
      EXPECT_EQ(layer.forward_s, slow ? 1 : 0) << layer.name;
      EXPECT_EQ(layer.backward_s, slow ? 4 : 0) << layer.name;
    }
  }
  EXPECT_EQ(branch.children.size(), 4U);
}

TEST(Profile, ADelayInOneLayerShowsInThatRowAlone) {
  expect_delay_in_its_row_alone<Device>();
  expect_delay_in_its_row_alone<SimulatedDevice>();
}

TEST(Profile, AFusedGroupIsOneRowWithItsLayersFacts) {
  const Result result = run_on_cpu(profile_spec("resnet", "tuned"));
  const LayerTime& block = row(row(result.layers, "layer2").children, "layer2.0");
  const LayerTime& fused = row(block.children, "layer2.0.conv2..relu2");
  EXPECT_EQ(row(result.layers, "layer2").type, "Stage") << "a template, without its arguments";
  EXPECT_EQ(fused.type, "Conv2d+BatchNorm2d+Add+ReLU");
  EXPECT_EQ(fused.parameters, 128 * 128 * 9 + 256);
  EXPECT_THAT(fused.output_shape, testing::ElementsAre(128, 14, 14));
  EXPECT_GT(fused.backward_s, 0);
  int64_t flops = 0;
  for (const LayerTime& layer : result.layers) flops += layer.flops_per_sample;
  EXPECT_EQ(flops, result.model.flops_per_sample);
  EXPECT_EQ(result.profile->steps, 1) << "half of the three whole batches, rounded down";
}

TEST(Profile, ChangesNeitherWhatIsLearnedNorWhatIsSaved) {
  const Scratch scratch;
  for (const char* engine : {"eager", "tuned"}) {
    const Result plain = run_on_cpu(small_spec("lenet", engine), {.save = scratch.path("plain")});
    const Result profiled = run_on_cpu(profile_spec("lenet", engine),
                                       {.save = scratch.path("profiled"), .trace = scratch.path("trace")});
    ASSERT_EQ(profiled.status, Status::ok) << notes_of(profiled);
    EXPECT_EQ(profiled.step_loss, plain.step_loss);
    EXPECT_TRUE(io::read_file(scratch.path("plain"), 1 << 20) ==
                io::read_file(scratch.path("profiled"), 1 << 20));
    EXPECT_TRUE(plain.layers.empty());
  }
}

TEST(Accelerator, ProfilesBetweenReplays) {
  for (const char* engine : {"eager", "tuned"}) {
    const Result plain = run_on(*open_accelerator(), small_spec("lenet", engine));
    const Result result = run_on(*open_accelerator(), profile_spec("lenet", engine));
    ASSERT_EQ(result.status, Status::ok) << notes_of(result);
    EXPECT_THAT(result.step_loss, near(plain.step_loss, accelerator_is_simulated() ? 0 : 1e-3));
    // On a GPU the row may be that of a kernel, with the layers after it.
    const auto conv2 =
        std::ranges::find_if(result.layers, [](const auto& one) { return one.name.starts_with("conv2"); });
    ASSERT_NE(conv2, result.layers.end());
    EXPECT_GT(conv2->backward_s, 0);
  }
}

TEST(Profile, EveryModelsRowsHoldAllOfItsFlops) {
  for (const Model& model : catalogue()) {
    for (const char* engine : {"eager", "tuned"}) {
      Spec spec = profile_spec(model.name, engine);
      // On such small batches its test loss explodes at the usual rate, and rounding decides if it overflows.
      if (spec.model == "resnet50") spec.lr = 1e-6;
      const Result result = run_on_cpu(spec);
      ASSERT_EQ(result.status, Status::ok) << notes_of(result);
      int64_t flops = 0;
      for (const LayerTime& layer : result.layers) flops += layer.flops_per_sample;
      EXPECT_EQ(flops, result.model.flops_per_sample) << model.name << " " << engine;
      EXPECT_GT(flops, 0);
    }
  }
}

TEST(Profile, TakesTheWindowsSteps) {
  Spec spec = profile_spec("lenet", "tuned");
  spec.parameters["window_begin"] = 5;
  spec.parameters["window_end"] = 7;
  const Result result = run_on_cpu(spec);
  EXPECT_EQ(result.profile->steps, 2);
  EXPECT_DOUBLE_EQ(result.profile->step_s, (result.step_ms[5] + result.step_ms[6]) / 2e3);
}

TEST(Profile, PhasesAreRangesForTheDevicesProfiler) {
  struct : Device {
    void begin_range(const char* name) override { log += std::string(name) + "("; }
    void end_range() override { log += ")"; }
    std::string log;
  } device;
  Spec spec = profile_spec("lenet", "eager");
  spec.steps = 1;
  run_on(device, spec);
  EXPECT_EQ(device.log, "data()data()optimizer()forward()loss()backward()optimizer()metrics()");
}

TEST(ShapeProbe, KnowsWhichFlopsWinogradCouldSave) {
  const Data data = load_images({.data = "synthetic", .limit = 2}, {});
  const Spec spec = small_spec("resnet");
  int64_t avoidable = 0;
  for (const auto& [module, layer] :
       probe_shapes(*find_model("resnet").build(spec, {}, data), first_samples(data.train, 2)))
    avoidable += layer.avoidable_flops;
  // 3x3 at stride 1: the stem, which has no input gradient, then 4, 3, 3 and 3 convolutions.
  const int64_t at_stride_1 = 2 * 9 *
                              (2 * 64 * 784 + 3 * int64_t{4 * 64 * 64 * 784 + 3 * 128 * 128 * 196 +
                                                          3 * 256 * 256 * 49 + 3 * 512 * 512 * 16});
  const int64_t at_stride_2 = 2 * 9 * 3 * int64_t{64 * 128 * 196 + 128 * 256 * 49 + 256 * 512 * 16};
  EXPECT_EQ(avoidable, at_stride_1 * (144 - 36) / 144 + at_stride_2 * (144 - 81) / 144);
}

}  // namespace
}  // namespace bench
