// Verdicts, warnings, ceilings and telemetry.
#include "backends/backends.h"
#include "backends/cpu/rapl.h"
#include "bench/measure/monitor.h"
#include "measure/bottleneck.h"
#include "measure/ceilings.h"
#include "measure/pause.h"
#include "measure/warnings.h"
#include "support/runs.h"
#include "support/slow_steps.h"

namespace bench {
namespace {

void sleep_ms(int milliseconds) { std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds)); }

Result short_run(Device& device, int64_t batch_size, const std::string& engine = "eager") {
  Spec spec = small_spec("lenet", engine);
  spec.batch_size = batch_size;
  spec.limit = 3 * batch_size;
  spec.steps = 3;
  spec.threads = 1;
  spec.num_workers = 0;
  return run_on(device, spec);
}

TEST(Verdict, ASlowLoaderIsData) {
  struct : Device {
    torch::Tensor host_buffer(torch::IntArrayRef shape, torch::ScalarType type) const override {
      if (shape.size() == 4) sleep_ms(100);
      return torch::empty(shape, type);
    }
  } device;
  const Verdict verdict = *short_run(device, 4).verdict;
  EXPECT_EQ(verdict.bound, "data");
  EXPECT_THAT(verdict.advice, HasSubstr("--num_workers 2"));
}

TEST(Verdict, ASlowLinkIsTransfer) {
  SimulatedDevice device;
  device.set_copy_delay_ms(100);
  EXPECT_EQ(short_run(device, 4).verdict->bound, "transfer");
}

TEST(Verdict, ALargeBatchIsCompute) {
  Device cpu;
  EXPECT_EQ(short_run(cpu, 2048).verdict->bound, "compute");
}

TEST(Verdict, AFixedCostInEveryStepIsOverhead) {
  const SlowSteps slow;
  Device cpu;
  const Result on_cpu = short_run(cpu, 8);
  SimulatedDevice device;
  const Result on_accelerator = short_run(device, 8);
  EXPECT_EQ(on_cpu.verdict->bound, "overhead");
  EXPECT_EQ(on_cpu.verdict->advice, "--engine tuned or --batch_size 32");
  EXPECT_THAT(notes_of(on_cpu), Not(HasSubstr("too_small")));
  EXPECT_THAT(on_accelerator.verdict->evidence, HasSubstr("queuing a step takes the host"));
  EXPECT_THAT(notes_of(on_accelerator), HasSubstr("too_small"));
}

TEST(Verdict, AHostThatWaitsOnAFullQueueIsNotOverhead) {
  const auto wait_for_each_sample =
      [](const at::RecordFunction& function) -> std::unique_ptr<at::ObserverContext> {
    if (std::string_view(function.name()) == "aten::argmax")
      sleep_ms(10 * static_cast<int>(function.inputs()[0].toTensor().size(0)));
    return nullptr;
  };
  const auto callback =
      at::addThreadLocalCallback(at::RecordFunctionCallback(wait_for_each_sample).needsInputs(true));
  SimulatedDevice device;
  const Result result = short_run(device, 24);
  at::removeCallback(callback);
  EXPECT_EQ(result.verdict->bound, "compute") << result.verdict->evidence;
}

/// 300 steps of 10 ms, on a machine where all is well.
Result steady_result() {
  return {.spec = {.engine = "tuned", .threads = 2},
          .machine = {.cores = 2, .build_type = "Release"},
          .model = {.flops_per_sample = 1000},
          .epochs = {{.steps = 300, .samples = 38400}},
          .step_ms = std::vector<double>(300, 10),
          .summary = {.samples = 38400,
                      .steps = 300,
                      .samples_per_s = 12800,
                      .data_s = 0,
                      .transfer_s = 0,
                      .compute_s = 3,
                      .train_s = 3,
                      .step_ms_median = 10}};
}

TEST(Verdict, AGpuWhoseHostKeepsUpIsCompute) {
  Result result = steady_result();
  name_bottleneck(result, {0.004, /*queued=*/true});
  EXPECT_EQ(result.verdict->bound, "compute");
  result.summary.step_ms_median.reset();
  name_bottleneck(result, {0.004, /*queued=*/true});
  EXPECT_EQ(notes_of(result), "") << "with a median step, or with none";
}

TEST(Verdict, BlamesTheLinksOnlyIfTheyNeedTheTime) {
  const auto verdict = [](double other_wait_s, double idle_bytes_per_s) {
    Result result = steady_result();
    result.spec.ranks = 2;
    result.spec.shard = ShardMode::full;
    result.summary.comm_s = 1.5;
    result.summary.slowest_rank = 1;
    result.ranks = {{.rank = 0, .comm_s = 1.5}, {.rank = 1, .comm_s = other_wait_s}};
    result.collectives = {{Collective::all_gather, 300, 2'400'000'000}};
    name_bottleneck(result, {}, idle_bytes_per_s);
    return result.verdict->evidence + "; " + result.verdict->advice;
  };
  EXPECT_THAT(verdict(1.2, 1e9), AllOf(HasSubstr("the links are the limit"), HasSubstr("need 40%"),
                                       HasSubstr("--shard optimizer"), HasSubstr("--exchange bf16")));
  EXPECT_THAT(verdict(1.2, 1e10), HasSubstr("the links need only 4%"));
  EXPECT_THAT(verdict(0.3, 1e9), HasSubstr("rank 1 only 10%, so that rank is the limit"));
}

TEST(Warnings, EachCauseGetsItsNoteAndAGoodRunNone) {
  const auto notes = [](const auto& spoil) {
    Result result = steady_result();
    io::CpuUsage usage{.cores = 2, .busy_s = 6, .own_s = 5.9};
    spoil(result, usage);
    warn_of_noise(result, usage, 3);
    return result.notes.size() == 1 && result.notes[0].doubtful ? result.notes[0].code : notes_of(result);
  };
  EXPECT_EQ(notes([](Result&, io::CpuUsage&) {}), "");
  EXPECT_EQ(notes([](Result& r, io::CpuUsage&) { r.machine.build_type = "Debug"; }), "debug_build");
  EXPECT_EQ(notes([](Result& r, io::CpuUsage&) { r.spec.threads = 3; }), "oversubscribed");
  EXPECT_EQ(notes([](Result& r, io::CpuUsage&) { r.summary.steps = 2; }), "few_steps");
  EXPECT_EQ(notes([](Result& r, io::CpuUsage&) { std::fill_n(r.step_ms.rbegin(), 100, 12); }), "drift");
  EXPECT_EQ(notes([](Result& r, io::CpuUsage&) { r.step_ms.back() = 1000; }), "");
  EXPECT_EQ(notes([](Result&, io::CpuUsage& u) { u.own_s = 4; }), "other_load");
  EXPECT_EQ(notes([](Result&, io::CpuUsage& u) { u.throttled_s = 0.5; }), "throttled");
}

TEST(Ceilings, AreMeasuredKeptAndUsedOnlyForTheSameSetUp) {
  const Scratch cache;
  const ScopedVariable own_cache("BENCH_CACHE", cache.path());
  Device cpu;
  EXPECT_FALSE(short_run(cpu, 8).summary.ceiling_share);
  Ceilings ceilings = measure_ceilings(cpu, 1, {Precision::fp32});
  ceilings.notes.clear();  // this machine may be busy
  EXPECT_FALSE(ceilings.transfer_bytes_per_s);
  save_ceilings(ceilings);
  const Summary summary = short_run(cpu, 8).summary;
  EXPECT_DOUBLE_EQ(summary.ceiling_share.value_or(0),
                   *summary.samples_per_s * 2263920 / ceilings.matrix.at(0).flops_per_s);
  EXPECT_FALSE(saved_ceilings(ceilings.machine, 2));
}

TEST(Ceilings, OnesMeasuredInDoubtAreNotKept) {
  const Scratch cache;
  const ScopedVariable own_cache("BENCH_CACHE", cache.path());
  Device cpu;
  const Ceilings ceilings = measure_ceilings(cpu, io::usable_cores() + 1, {Precision::fp32});
  EXPECT_EQ(std::ranges::count(ceilings.notes, "oversubscribed", &Note::code), 1);
  EXPECT_FALSE(save_ceilings(ceilings));
  EXPECT_EQ(cache.files(), 0);
}

TEST(Ceilings, OneThatARunExceedsIsReplacedUnlessItsAlgorithmExplainsThat) {
  const Scratch cache;
  const ScopedVariable own_cache("BENCH_CACHE", cache.path());
  Device cpu;
  const Machine machine = describe_machine(cpu);
  save_ceilings({.machine = machine, .threads = 1, .matrix = {{Precision::fp32, 1000}}});
  Result explained{.spec = {.threads = 1}, .machine = machine};
  EXPECT_EQ(ceilings_after(explained, 900, cpu)->matrix.at(0).flops_per_s, 1000);
  EXPECT_EQ(notes_of(explained), "");

  const Result result = short_run(cpu, 8);
  EXPECT_TRUE(result.has_note("ceiling_replaced"));
  EXPECT_LE(result.summary.ceiling_share.value_or(0), 1);
  // Whether it was measured again or dropped depends on how busy this machine is.
  for (const Ceilings now = *saved_ceilings(machine, 1); const MatrixRate& rate : now.matrix)
    EXPECT_GT(rate.flops_per_s, 1e6);
}

TEST(Pauses, AJumpOfTheClockIsOneWithoutAnySignal) {
  for (const double jump_s : {0.5, 60.0}) {
    std::atomic<double> now_s = 0;
    PauseWatch watch([&] { return now_s.load(); });
    now_s = jump_s;
    EXPECT_EQ(watch.stop(), jump_s > 2 ? jump_s : 0) << "a short gap may be a busy machine";
  }
}

TEST(Ceilings, AShareAboveOneIsExplained) {
  Result result = steady_result();
  result.optimisations = {"winograd"};
  rate_arithmetic(result, Ceilings{.matrix = {{Precision::bf16, 1}, {Precision::fp32, 6.4e6}}}, 0.3);
  EXPECT_EQ(result.summary.ceiling_share, 2);
  EXPECT_THAT(notes_of(result), HasSubstr("Winograd did"));
  result.optimisations = {"blocked-attention"};
  rate_arithmetic(result, Ceilings{.matrix = {{Precision::fp32, 6.4e6}}}, 0.3);
  EXPECT_THAT(notes_of(result), HasSubstr("a causal model skips half"));
}

TEST(Telemetry, RaplAddsPackagesAcrossAWrapAndOnlyWhileTraining) {
  const Scratch powercap;
  EXPECT_EQ(open_rapl(powercap.path()), nullptr);
  const auto set_joules = [&](int joules) {
    for (const char* zone : {"intel-rapl:0", "intel-rapl:1", "intel-rapl:0:0", "intel-rapl-mmio:0"}) {
      powercap.write(zone + std::string("/name"),
                     std::string(zone).ends_with(":0:0") ? "core\n" : "package-0\n");
      powercap.write(zone + std::string("/max_energy_range_uj"), "100000000\n");
      io::replace_file(powercap.path(zone + std::string("/energy_uj")), std::to_string(joules) + "000000\n");
    }
  };
  set_joules(50);
  Monitor monitor(open_rapl(powercap.path()));
  set_joules(90);
  monitor.start();
  set_joules(20);
  monitor.stop();
  set_joules(70);
  Result result = steady_result();
  monitor.report(result);
  EXPECT_EQ(result.telemetry.energy_j, 60);
  EXPECT_EQ(result.telemetry.power_w, 20);
  EXPECT_EQ(result.telemetry.joules_per_sample, 60.0 / 38400);
  EXPECT_FALSE(result.telemetry.clock_mhz);
  EXPECT_FALSE(result.telemetry.throttle_reasons);
  result.summary.train_s = 0.3;
  monitor.report(result);
  EXPECT_FALSE(result.telemetry.energy_j) << "too short for the counter's resolution";
}

TEST(Telemetry, ACounterThatMovesTenTimesASecondNeedsFourSeconds) {
  struct Coarse : Sensor {
    std::string name() const override { return "NVML"; }
    double energy_period_s() const override { return 0.1; }
    SensorReading read() override { return {.energy_j = std::exchange(joules, 2800)}; }
    double joules = 0;
  };
  Monitor monitor(std::make_unique<Coarse>());
  monitor.start();
  monitor.stop();
  Result result = steady_result();
  result.summary.train_s = 3.9;
  monitor.report(result);
  EXPECT_FALSE(result.telemetry.energy_j);
  result.summary.train_s = 4;
  monitor.report(result);
  EXPECT_EQ(result.telemetry.power_w, 700);
}

TEST(Telemetry, ThrottlingUnderLoadIsAWarningAndAStuckCounterIsNull) {
  struct Hot : Sensor {
    explicit Hot(std::atomic<int>& count) : reads(count) {}
    std::string name() const override { return "NVML"; }
    SensorReading read() override {
      ++reads;
      return {.energy_j = 5,
              .clock_mhz = 900,
              .throttle_reasons = std::vector<std::string>{"power_cap", "thermal"}};
    }
    std::atomic<int>& reads;
  };
  std::atomic<int> reads = 0;
  Monitor monitor(std::make_unique<Hot>(reads));
  monitor.start();
  while (reads < 2) sleep_ms(10);
  monitor.stop();
  Result result = steady_result();
  monitor.report(result);
  EXPECT_FALSE(result.telemetry.energy_j);
  EXPECT_EQ(result.telemetry.clock_mhz, 900);
  EXPECT_THAT(notes_of(result), HasSubstr("slowed itself down (thermal)"));
}

TEST(Monitor, WarnsOfAnotherProcessOnTheGpuOfAnyRank) {
  struct Shared : Sensor {
    std::string name() const override { return "NVML"; }
    SensorReading read() override { return {.processes = processes}; }
    int64_t processes = 0;
  };
  for (const int64_t processes : {0, 1, 2}) {
    for (const int64_t ranks : {1, 2}) {
      auto sensor = std::make_unique<Shared>();
      sensor->processes = processes;
      Monitor monitor(std::move(sensor));
      monitor.start();
      monitor.stop();
      Result result = steady_result();
      result.spec.ranks = ranks;
      monitor.report(result);
      EXPECT_EQ(std::ranges::count(result.notes, true, &Note::doubtful), processes == 2 ? 1 : 0);
      EXPECT_EQ(result.telemetry.source.has_value(), ranks == 1);
    }
  }
}

TEST(Profile, SaysWhenItsRowsAreTheHostsLaunches) {
  for (const bool busy : {false, true}) {
    SimulatedDevice device;
    device.stop_clock();
    device.charge_convolutions(Layout::channels_first, busy ? 1000 : 1e-6);
    Spec spec = small_spec();
    spec.command = "profile";
    spec.steps = 8;
    const Result result = run_on(device, spec);
    EXPECT_EQ(result.profile->host_bound, !busy);
    EXPECT_EQ(notes_of(result).find("mostly launch time") != std::string::npos, !busy);
  }
}

}  // namespace
}  // namespace bench
