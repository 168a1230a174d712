#include "bench/measure/loop.h"
#include "data/readers/safetensors.h"
#include "results/published/datasets.h"
#include "support/runs.h"
#include "support/safetensors.h"

namespace bench {
namespace {

TEST(Run, CountsWhatPyTorchCounts) {
  Spec spec = small_spec();
  spec.steps = 1;
  const ModelFacts lenet = run_on_cpu(spec).model;
  EXPECT_EQ(lenet.parameters, 61706);
  EXPECT_EQ(lenet.flops_per_sample, 2263920);
  spec.model = "resnet";
  spec.batch_size = 1;
  const ModelFacts resnet = run_on_cpu(spec).model;
  EXPECT_EQ(resnet.parameters, 11172810);
  EXPECT_EQ(resnet.flops_per_sample, 2733901824);
}

TEST(Run, RepeatsExactlyWhateverTheWorkersAndTheWarmUp) {
  for (const char* model : {"lenet", "resnet"}) {
    for (const char* engine : {"eager", "tuned"}) {
      Spec spec = small_spec(model, engine);
      spec.epochs = 1;
      const Result first = run_on_cpu(spec);
      spec.num_workers = spec.warmup = 0;
      const Result second = run_on_cpu(spec);
      EXPECT_EQ(second.step_loss, first.step_loss);
      EXPECT_EQ(second.epochs.at(0).test_loss, first.epochs.at(0).test_loss);
      spec.seed = 1;
      EXPECT_NE(run_on_cpu(spec).step_loss, first.step_loss);
    }
  }
}

TEST(Run, FollowsTheCosineAndWeighsTheLastBatchByItsSize) {
  const Result result = run_on_cpu(small_spec());
  EXPECT_DOUBLE_EQ(result.epochs.at(1).lr, 0.01875);
  EXPECT_DOUBLE_EQ(result.epochs.at(2).lr, 0.00625);
  const std::vector<double>& loss = result.step_loss;
  EXPECT_NEAR(*result.epochs[0].train_loss,
              (32 * (loss[0] + loss[1] + loss[2] + loss[3]) + 2 * loss[4]) / 130, 1e-12);
  EXPECT_EQ(result.summary.samples, 390);
  EXPECT_EQ(whole_steps_ms(result).size(), 12U);
  EXPECT_DOUBLE_EQ(*result.summary.samples_per_s,
                   390 / (result.epochs[0].train_s + result.epochs[1].train_s + result.epochs[2].train_s));
}

TEST(Run, StepsCrossEpochsAndSkipTheTestPass) {
  Spec spec = small_spec();
  spec.epochs.reset();
  spec.steps = 7;
  const Result result = run_on_cpu(spec);
  EXPECT_EQ(result.status, Status::ok);
  ASSERT_EQ(result.epochs.size(), 2U);
  EXPECT_FALSE(result.epochs[1].complete);
  EXPECT_EQ(result.summary.samples, 130 + 64);
  EXPECT_FALSE(result.epochs[0].test_accuracy);
}

TEST(Run, TimeEndsWithTheStepThatPassesIt) {
  Spec spec = small_spec();
  spec.epochs.reset();
  spec.time = 0.2;
  const Result result = run_on_cpu(spec);
  EXPECT_EQ(result.status, Status::ok);
  EXPECT_GE(*result.summary.train_s, 0.2);
  EXPECT_LT(std::reduce(result.step_ms.begin(), result.step_ms.end() - 1), 200);
}

TEST(Run, LearnsSyntheticData) {
  Spec spec = small_spec("lenet", "tuned");
  spec.limit = 12800;
  spec.batch_size = 128;
  spec.lr = 0.1;
  spec.target_accuracy = 85;
  const Result result = run_on_cpu(spec);
  EXPECT_NEAR(*result.summary.best_test_accuracy, 91, 2);
  EXPECT_LT(result.summary.time_to_target_s.value_or(INFINITY), *result.summary.train_s);
  EXPECT_TRUE(result.summary.learned);
}

TEST(Run, ALossThatIsNotFiniteEndsTheRunAndSavesNoWeights) {
  const Scratch scratch;
  Spec spec = small_spec();
  spec.lr = 1e20;
  const Result result = run_on_cpu(spec, {.save = scratch.path("w")});
  EXPECT_EQ(result.status, Status::diverged);
  EXPECT_EQ(result.epochs.size(), 1U);
  EXPECT_THAT(notes_of(result), HasSubstr("--lr"));
  EXPECT_EQ(scratch.files(), 0);
}

TEST(Run, StalledMeansAtChanceAfterAWholeEpochOfRealData) {
  const auto status = [](const char* data, double accuracy, bool complete) {
    Result result{.spec = {.data = data},
                  .epochs = {{.epoch = 1, .complete = complete, .test_accuracy = accuracy}},
                  .summary = {.test_metric = accuracy}};
    judge_learning(result, 10, 15);
    return result.status;
  };
  EXPECT_EQ(status("mnist", 11.35, true), Status::stalled);
  EXPECT_EQ(status("mnist", 40, true), Status::ok);
  EXPECT_EQ(status("mnist", 11.35, false), Status::ok);
  EXPECT_EQ(status("synthetic", 10, true), Status::ok);
}

TEST(Run, OutOfMemoryNamesTheBatchSize) {
  struct Full : Device {
    torch::Tensor host_buffer(torch::IntArrayRef shape, torch::ScalarType type) const override {
      return shape.size() == 4 ? torch::empty({int64_t{1} << 50}) : torch::empty(shape, type);
    }
  } device;
  for (const int64_t warmup : {0, 1}) {  // in a loader's worker, and on the main thread
    Spec spec = small_spec();
    spec.warmup = warmup;
    const Result result = run_on(device, spec);
    EXPECT_EQ(result.status, Status::failed);
    EXPECT_THAT(notes_of(result), HasSubstr("out_of_memory: lenet at batch size 32"));
  }
}

TEST(Run, ALimitOnTimeEndsItInOrderAndSaysSo) {
  const auto limited_to = [](double seconds) {
    Observer nobody;
    Group alone;
    Device cpu;
    return run({.spec = small_spec(), .time_limit_s = seconds}, alone, nobody, &cpu);
  };
  const Result cut = limited_to(1e-9);
  EXPECT_EQ(std::tuple(cut.status, cut.summary.steps, cut.has_note(kTimeLimit)),
            std::tuple(Status::ok, 1, true));
  const Result whole = limited_to(1e9);
  EXPECT_TRUE(whole.epochs.at(2).test_loss);
  EXPECT_FALSE(whole.has_note(kTimeLimit));
}

TEST(Run, RefusesWeightsThatDoNotFit) {
  const Scratch scratch;
  const std::string path = scratch.path("w");
  run_on_cpu(small_spec(), {.save = path});
  const auto refusal = [&](const Spec& spec) { return error_of([&] { run_on_cpu(spec, {.init = path}); }); };
  EXPECT_THAT(refusal(small_spec("resnet")),
              HasSubstr("'conv1.weight' has shape [6, 1, 5, 5] where [64, 1, 3, 3]"));
  io::StoredTensors tensors = io::read_safetensors(path);
  tensors["extra"] = tensors["fc3.bias"];
  write_tensors(path, tensors);
  EXPECT_THAT(refusal(small_spec()), HasSubstr("the model has no 'extra'"));
  tensors.erase("fc3.bias");
  write_tensors(path, tensors);
  EXPECT_THAT(refusal(small_spec()), HasSubstr("'fc3.bias' is missing"));
}

TEST(Run, LeNetLearnsRealData) {
  const bool mnist = !variable("BENCH_TEST_DATA").empty();
  const Paths paths{.data_dir = variable(mnist ? "BENCH_TEST_DATA" : "BENCH_TEST_FASHION"), .offline = true};
  if (paths.data_dir.empty()) GTEST_SKIP() << "neither $BENCH_TEST_DATA nor $BENCH_TEST_FASHION is set";
  Spec spec = small_spec("lenet", "tuned");
  spec.data = mnist ? "mnist" : "fashion";
  spec.limit = 10000;
  spec.epochs = spec.t_max = 2;
  EXPECT_GT(*run_on_cpu(spec, paths).summary.best_test_accuracy, mnist ? 90 : 70);
}

TEST(Run, ResNetTrainsOnImagesThatShrinkToOnePixel) {
  const Scratch scratch;
  std::string rows = "label,a,b,c,d\n";
  for (int row = 0; row < 6; ++row) rows += std::to_string(row % 2) + ",9,8,7," + std::to_string(row) + "\n";
  for (const char* engine : {"eager", "tuned"}) {
    Spec spec = small_spec("resnet", engine);
    spec.epochs = 1;
    spec.batch_size = 3;
    const Result result = run_on_cpu(spec, {.data = scratch.write("x.csv", rows)});
    EXPECT_EQ(result.summary.samples, 3) << notes_of(result);
    EXPECT_TRUE(result.verdict);
  }
}

TEST(Run, KeepsEveryThirdStepPastTheLimitAndStillKnowsTheShortOnes) {
  Result result{.spec = {.batch_size = 2}};
  for (int64_t step = 0; step < 400'000; ++step) {
    if (step % 4 == 0) result.epochs.push_back({.steps = 4, .samples = 7});
    result.step_ms.push_back(step % 4 == 3 ? 1 : 2);
    result.step_loss.push_back(static_cast<double>(step));
  }
  thin_steps(result);
  EXPECT_EQ(result.step_stride, 9);
  EXPECT_EQ(result.step_loss.size(), 44'445U);
  EXPECT_EQ(result.step_loss.at(1000), 9000);
  EXPECT_THAT(whole_steps_ms(result), AllOf(testing::SizeIs(33'334), testing::Each(2)));
}

TEST(Run, ALimitOtherThanMemoryIsNotBlamedOnTheBatch) {
  struct Refusing : Device {
    std::unique_ptr<Timeline> make_timeline() override {
      throw std::system_error(error, std::generic_category());
    }
    int error = 0;
  } device;
  for (const auto& [error, cause] : {std::pair(EAGAIN, "ran out of threads; raise 'ulimit -u'"),
                                     {EMFILE, "ran out of file descriptors; raise 'ulimit -n'"}}) {
    device.error = error;
    EXPECT_THAT(notes_of(run_on(device, small_spec())),
                AllOf(HasSubstr(cause), Not(HasSubstr("batch_size"))));
  }
}

}  // namespace
}  // namespace bench
