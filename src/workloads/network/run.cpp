#include "run.h"
#include "base/activity.h"
#include "measure/failure_note.h"
#include "measure/pause.h"
#include "measure/summary.h"
#include "measure/warnings.h"
#include "results/published/limits.h"

namespace bench {
namespace {

/// The other ranks on these cores are not other load.
io::CpuUsage usage_since(const io::CpuUsage& before, const Run& run) {
  run.group.any(false);  // independent ranks end apart
  io::CpuUsage usage = io::cpu_usage().since(before);
  std::vector<double> own_s(run.request.spec.ranks);
  own_s[run.group.shard().rank] = std::exchange(usage.own_s, 0);
  run.group.sum(own_s);
  for (const size_t rank : run.sharers) usage.own_s += own_s[rank];
  return usage;
}

}  // namespace

void measure_network(const Run& run, Setup& setup, const EpochWrapper& wrap) {
  const Paths& paths = run.request.paths;
  Result& result = run.result;
  Summary& summary = result.summary;

  announce("preparing the engine");
  const double racing_began_s = steady_s();
  setup.options.layout = choose_layout(*setup.network, setup.data, setup.spec, run.device, run.group,
                                       setup.options.recipe, result.notes);
  const double racing_s = steady_s() - racing_began_s;  // part of warm-up

  Engine engine(*setup.network, setup.data, setup.spec, run.device, run.group, setup.options);
  result.spec.warmup = engine.warmup_steps();
  if (const Precision stored = setup.network->facts.precision;
      !is_16_bit(setup.spec.precision) && stored != Precision::fp32)
    result.spec.precision = stored;
  result.most_samples_per_s = published::most_samples_per_s(result, least_flops_share(setup, run));
  const Step draw =
      !paths.pictures.empty() && run.group.leads() ? prepare_pictures(run, setup, engine) : Step();
  const std::unique_ptr<Timeline> timeline = run.device.make_timeline();
  Monitor monitor(run.device.open_sensor());
  summary.startup_s = steady_s() - run.request.launched_s - *summary.load_s - racing_s;
  run.group.set_timeout(std::max(run.request.timeout_s, kLoadingSeconds));
  estimate_length(run, setup, engine);
  run.group.any(false);
  run.group.set_timeout(run.request.timeout_s);
  run.observer.started(result);
  const Instruments instruments{*timeline,
                                monitor,
                                run.observer,
                                run.group,
                                run.request.log_every,
                                real_tokens_per_sample(setup.data),
                                run.request.time_limit_s};
  // Warm-up has no loader, whose queue --batch_size max must have room for too.
  if (run.request.search_bytes && run.device.handle().is_cpu()) {
    engine.train_pass().begin(0);
    engine.train_pass().fetch();
  }
  announce("warming up");
  warm_up(engine, instruments, result);
  *summary.warmup_s += racing_s;
  const auto note_memory = [&] {
    summary.peak_memory_bytes = io::peak_resident_bytes();
    summary.peak_device_memory_bytes = run.device.peak_memory_bytes();
  };
  if (run.request.search_bytes) return note_memory();

  announce("measuring");
  RankResult own;
  const auto epochs = [&](StepHooks* hooks) {
    const io::CpuUsage before = io::cpu_usage();
    const double began_s = steady_s();
    PauseWatch pauses;
    own = run_epochs(engine, instruments, result, hooks);
    note_pause(result, pauses.stop());
    summarise(result);
    const io::CpuUsage usage = usage_since(before, run);
    warn_of_noise(result, usage, steady_s() - began_s, std::ssize(run.sharers));
  };
  wrap ? wrap(engine, epochs) : epochs(nullptr);

  announce("finishing");
  result.optimisations = engine.optimisations();
  summary.attention = engine.attention();
  if (summary.attention == "math" && result.machine.gpu) {
    add_warning(
        result.notes, "unfused_attention",
        "attention ran on LibTorch's math backend, which is several times slower than its fused ones; "
        "use 16 bits, heads whose size is a multiple of 8, and a contiguous mask or none (before Ampere, "
        "grouped keys need --engine tuned)");
  }
  note_memory();
  note_damaged_pictures(setup.data, run.group, result);
  monitor.report(result);
  judge_learning(result, setup.data.chance, setup.data.learned);
  note_what_was_left_out(engine, *setup.network, result);
  note_float32(*setup.network, result);
  own.device = run.device_name;
  gather_ranks(result, own, run.group);
  const Reading idle_bus_bytes_per_s = time_idle_links(run, engine);
  run.group.set_timeout(INFINITY);  // what is left, the first rank does alone or at its own pace
  rate_work(run, setup);
  run.observer.measured(result);

  if (!paths.save.empty()) save_trained(setup, run);
  if (!run.group.leads()) return;
  if (draw) attempt(result, kOutputFailed, "the pictures", draw);
  diagnose(run, setup, engine, idle_bus_bytes_per_s);
}

}  // namespace bench
