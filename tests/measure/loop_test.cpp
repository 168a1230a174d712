#include "bench/measure/loop.h"

#include "support/runs.h"

namespace bench {
namespace {

/// A host and a device with clocks of their own. Queued work starts when both have got to it.
struct FakeTimeline : Timeline {
  void queue(double seconds) { device_s = std::max(device_s, host_s) + seconds; }

  void reset(size_t /*count*/) override { marks.clear(); }
  Mark mark() override {
    queue(0);
    marks.push_back(device_s);
    return marks.size() - 1;
  }
  void wait_for(Mark mark) override { host_s = std::max(host_s, marks[mark]); }
  void synchronize() override { host_s = std::max(host_s, device_s); }
  double seconds(Mark from, Mark to) const override {
    EXPECT_GE(host_s, marks[to]) << "read a mark that the device has not passed";
    return marks[to] - marks[from];
  }
  int64_t queue_depth() const override { return 4; }
  double wall_s() const override { return host_s; }

  double host_s = 0;
  double device_s = 0;
  std::vector<double> marks;
};

/// 20 steps. Fetching takes the host's time; the copy and the computation take only the device's.
struct FakePass : Pass {
  FakePass(FakeTimeline& fake, double fetch, double copy, double compute)
      : Pass(195, 10), timeline(fake), fetch_s(fetch), copy_s(copy), compute_s(compute) {}

  void begin(int64_t /*epoch*/) override {}
  void fetch() override { timeline.host_s += fetch_s; }
  bool transfer() override {
    timeline.queue(copy_s);
    return true;
  }
  void compute(int64_t /*step*/) override { timeline.queue(compute_s + wait_s); }
  std::vector<Traffic> traffic() override {
    return {{.collective = Collective::reduce_scatter, .wait_s = 5 * wait_s},
            {.collective = Collective::all_gather, .wait_s = 15 * wait_s}};
  }
  void end() override {}
  void post_loss(int64_t /*step*/) override {}
  double posted_loss() const override { return 1; }
  std::vector<StepMetrics> metrics(int64_t steps) override { return std::vector<StepMetrics>(steps); }

  FakeTimeline& timeline;
  double fetch_s, copy_s, compute_s;
  double wait_s = 0;
};

PassTimes measure(double fetch_s, double copy_s, double compute_s, double limit_s = INFINITY) {
  FakeTimeline timeline;
  timeline.queue(1000);  // left over from before, and not this pass's to pay for
  FakePass pass(timeline, fetch_s, copy_s, compute_s);
  return measure_pass(pass, 0, timeline, {[&](int64_t, double elapsed_s) { return elapsed_s < limit_s; }});
}

TEST(Loop, HeavyStepsOvershootATimeLimitByFewer) {
  const auto steps = [](double flops) {
    FakeTimeline timeline;
    FakePass pass(timeline, 0, 0, 10);
    const auto in_time = [](int64_t, double elapsed_s) { return elapsed_s < 1; };
    return measure_pass(pass, 0, timeline, {.keep_going = in_time, .step_flops = flops}).steps;
  };
  EXPECT_EQ(steps(1e9), 8);
  EXPECT_EQ(steps(1e15), 4);
}

TEST(Loop, ChargesQueuedWorkToItsPhaseAlthoughTheCallsReturnAtOnce) {
  const PassTimes times = measure(1, 2, 8);
  EXPECT_EQ(times.data_s, 1) << "only the first fetch starves the device";
  EXPECT_EQ(times.transfer_s, 40);
  EXPECT_EQ(times.compute_s, 160);
  EXPECT_EQ(times.wall_s, 201);
  EXPECT_EQ(times.samples, 195);
  EXPECT_EQ(times.step_ms[1], 10000);
}

TEST(Loop, ChargesToDataOnlyTheTimeThatTheDeviceStarved) {
  const PassTimes times = measure(16, 2, 8);
  EXPECT_EQ(times.data_s, 16 + 19 * 6);
  EXPECT_EQ(times.compute_s, 160);
  EXPECT_EQ(times.wall_s, times.data_s + times.transfer_s + times.compute_s);
}

TEST(Loop, ChargesTheWaitForOtherRanksToCommunicationAlone) {
  FakeTimeline timeline;
  FakePass pass(timeline, 0, 0, 8);
  pass.wait_s = 3;
  const PassTimes times = measure_pass(pass, 0, timeline, {[](int64_t, double) { return true; }});
  EXPECT_EQ(times.compute_s, 160);
  EXPECT_EQ(times.comm_s, 60);
  EXPECT_EQ(times.step_ms[3], 11000);
}

TEST(Loop, ReportsStepsAsItGoesWithoutWaitingForThem) {
  FakeTimeline timeline;
  FakePass pass(timeline, 1, 2, 8);
  std::vector<double> heard_at_s;
  const PassTimes times =
      measure_pass(pass, 0, timeline,
                   {.keep_going = [](int64_t, double) { return true; },
                    .step_timed = [&](const PassTimes&) { heard_at_s.push_back(timeline.host_s); }});
  ASSERT_EQ(heard_at_s.size(), 20U);
  EXPECT_LT(heard_at_s[0], 50);
  EXPECT_EQ(times.wall_s, 201);
}

TEST(Loop, OneAtATimeNothingOverlaps) {
  FakeTimeline timeline;
  FakePass pass(timeline, 1, 2, 8);
  EXPECT_EQ(measure_pass(pass, 0, timeline,
                         {.keep_going = [](int64_t, double) { return true; }, .one_at_a_time = true})
                .wall_s,
            220);
}

TEST(Loop, KeepsTheHostNearEnoughToStopInTime) {
  const PassTimes times = measure(0, 0, 1, /*limit_s=*/3);
  EXPECT_EQ(times.steps, 8);
  EXPECT_EQ(times.wall_s, 8);
}

TEST(Loop, ADelayInTheRealLoaderIsDataTimeAndNotComputeTime) {
  struct SlowLoading : Device {
    torch::Tensor host_buffer(torch::IntArrayRef shape, torch::ScalarType type) const override {
      if (shape.size() == 4) std::this_thread::sleep_for(std::chrono::milliseconds(400));
      return torch::empty(shape, type);
    }
  } device;
  for (const int64_t workers : {0, 1}) {
    Spec spec = small_spec();
    spec.num_workers = workers;
    spec.threads = 1;
    spec.steps = 3;
    spec.warmup = 0;
    const Epoch epoch = run_on(device, spec).epochs.at(0);
    // A worker loads while the step computes, so that much of its delay is hidden.
    EXPECT_GE(epoch.data_s + (workers == 0 ? 0 : epoch.compute_s), 1.2);
    EXPECT_LT(epoch.compute_s, epoch.data_s / 3);
  }
}

template <class Steps>
struct FakeJob : Job {
  void warm_up(const std::function<bool()>& /*after_step*/) override {}
  double schedule(int64_t /*epoch*/) override { return 0; }
  Pass& train_pass() override { return pass; }
  std::vector<Pass*> test_passes() override { return {}; }
  double metric(double loss, double /*score*/) const override { return loss; }
  FakeTimeline timeline;
  Steps pass{timeline};
};

TEST(Loop, ProgressShowsTheDevicesSpeedWhileTheHostIsAhead) {
  struct SlowPass : FakePass {
    explicit SlowPass(FakeTimeline& fake) : FakePass(fake, 0, 0, 2) {}
  };
  struct Speeds : Observer {
    void progress(const Progress& progress) override { shown.push_back(progress.samples_per_s); }
    std::vector<Reading> shown;
  } speeds;
  FakeJob<SlowPass> job;
  Monitor monitor;
  Group alone;
  Result result{.spec = {.batch_size = 10, .steps = 40}};
  run_epochs(job, {job.timeline, monitor, speeds, alone}, result);
  EXPECT_THAT(speeds.shown, testing::AllOf(testing::SizeIs(testing::Gt(4)), testing::Each(5.0)));
}

TEST(Loop, TheSeriesOfALongRunStayWithinTheLimit) {
  struct LongPass : FakePass {
    explicit LongPass(FakeTimeline& fake) : FakePass(fake, 0, 0, 1) {}
    std::vector<StepMetrics> metrics(int64_t steps) override {
      std::vector<StepMetrics> numbered(steps);
      for (StepMetrics& step : numbered) step.loss = done++;
      return numbered;
    }
    double done = 0;
  };
  FakeJob<LongPass> job;
  Monitor monitor;
  Observer nobody;
  Group alone;
  Result result{.spec = {.batch_size = 10, .steps = 350'000}};
  run_epochs(job, {job.timeline, monitor, nobody, alone}, result);
  summarise(result);
  EXPECT_EQ(result.summary.steps, 350'000);
  EXPECT_EQ(result.summary.step_ms_median, 1000);
  ASSERT_EQ(result.step_stride, 9);
  ASSERT_EQ(result.step_ms.size(), 38'889U);
  for (size_t i = 0; i < result.step_ms.size(); ++i) ASSERT_EQ(result.step_loss.at(i), 9 * i);
}

}  // namespace
}  // namespace bench
