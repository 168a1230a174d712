#include "measure/verify/verify.h"
#include "support/runs.h"

namespace bench {
namespace {

struct WithBothLayouts : SimulatedDevice {
  std::vector<Layout> layouts() const override { return {Layout::channels_last, Layout::channels_first}; }
};

TEST(Layouts, TheFasterOneRunsAndTheRaceTeachesNothing) {
  const Spec spec = small_spec("lenet", "tuned", "adam");
  const Result unraced = run_on(*std::make_unique<SimulatedDevice>(), spec);
  EXPECT_THAT(notes_of(unraced), Not(HasSubstr("layout")));
  for (const auto& [slow, winner, loser] :
       {std::tuple(Layout::channels_last, "channels-first", "channels-last"),
        {Layout::channels_first, "channels-last", "channels-first"}}) {
    WithBothLayouts device;
    device.charge_convolutions(slow, 1000);
    const Result result = run_on(device, spec);
    EXPECT_THAT(result.optimisations, AllOf(testing::Contains(winner), Not(testing::Contains(loser))));
    EXPECT_THAT(notes_of(result), HasSubstr(std::string("so the run is ") + winner));
    EXPECT_LT(result.summary.train_s, 1000) << "the slow layout ran in the timed steps";
    EXPECT_THAT(result.step_loss, near(unraced.step_loss, 1e-5));
  }
}

TEST(Layouts, AreNotRacedWhereKernelsAreNot) {
  const ScopedVariable always("BENCH_GPU_KERNELS", "always");
  WithBothLayouts device;
  device.charge_convolutions(Layout::channels_last, 1000);
  const Result result = run_on(device, small_spec("lenet", "tuned"));
  EXPECT_THAT(result.optimisations, testing::Contains("channels-last"));
  EXPECT_FALSE(result.has_note("layout"));
}

TEST(Layouts, AreRacedForInferenceTooButOnlyWhereTheyDiffer) {
  WithBothLayouts device;
  Spec inference = small_spec("lenet", "tuned");
  inference.command = "infer";
  EXPECT_THAT(notes_of(run_on(device, inference)), HasSubstr("layout"));
  EXPECT_THAT(notes_of(run_on(device, small_spec("lenet", "eager"))), Not(HasSubstr("layout")));
  EXPECT_THAT(notes_of(run_on(device, small_spec("mlp", "tuned"))), Not(HasSubstr("layout")));
}

TEST(Layouts, AreVerifiedFromTheSameWeights) {
  struct Twice : SimulatedDevice {
    std::vector<Layout> layouts() const override { return {Layout::channels_last, Layout::channels_last}; }
  };
  Spec spec = verification_spec(find_model("lenet"), "adam");
  spec.engine = "tuned";
  spec.precision = Precision::bf16;
  spec.lr = 1;  // so that a second step would be quite another
  const Verification once = verify(find_model("lenet"), spec, *std::make_unique<SimulatedDevice>());
  const Verification twice = verify(find_model("lenet"), spec, *std::make_unique<Twice>());
  EXPECT_EQ(twice.outputs.error, once.outputs.error);
  EXPECT_EQ(twice.gradients.error, once.gradients.error);
}

TEST(Layouts, AreAllVerified) {
  for (const Layout layout : {Layout::channels_last, Layout::channels_first}) {
    WithBothLayouts device;
    device.charge_convolutions(layout, 1000);
    Spec spec = verification_spec(find_model("resnet"), "sgd");
    spec.engine = "tuned";
    spec.limit = spec.batch_size = 2;
    const auto timeline = device.make_timeline();
    const double began_s = timeline->wall_s();
    EXPECT_TRUE(verify(find_model("resnet"), spec, device).holds());
    // A test and a training step, each with 16 convolutions whose kernels are 3x3 over several channels.
    EXPECT_GE(timeline->wall_s() - began_s, 2 * 16 * 1000);
  }
}

}  // namespace
}  // namespace bench
