#include <fmt/format.h>

#include "backends/cpu/kernels/kernels.h"
#include "bench/base/text.h"
#include "bench/ops/ops.h"
#include "measure/failure_note.h"
#include "measure/pause.h"
#include "measure/summary.h"
#include "measure/warnings.h"
#include "results/published/limits.h"
#include "run.h"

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

void note_what_was_left_out(const Engine& engine, const Network& network, Result& result) {
  const int64_t steps = result.summary.steps;
  // A few are how the loss scale is found. Many mean that the optimizer's work is missing from the times.
  if (const int64_t skipped = engine.skipped_steps()) {
    result.notes.push_back(
        {"steps_skipped",
         fmt::format("fp16 loss scaling skipped {} of {}", skipped, counted(steps, "update")),
         skipped * 10 > steps});
  }
  if (const int64_t unused = steps > 0 ? engine.parameters_without_gradient() : 0; unused > 0) {
    add_note(result.notes, "unused_parameters", "training left alone {} that had no gradient in any step",
             counted(unused, "parameter tensor"));
  }
  result.kernels = network.compute.trials();
  note_kernels(result);
  if (result.spec.tuned() && steps > 0 && network.compute.used().empty() && !result.has_note("not_fused")) {
    result.notes.push_back(
        {"no_own_kernels",
         "no kernel of bench's own was used, so all the arithmetic was LibTorch's; "
         "bench's are for GPUs, and for fp32 and bf16 on a CPU with AVX2, AVX-512 or NEON"});
  }
}

/// Whoever compares this run with others in bf16 should know how much of it was.
void note_float32(const Network& network, Result& result) {
  const ops::Selection& compute = network.compute;
  const auto is_layer = [](const ops::Implementation* one) {
    return one->once_differentiable && one->op != &ops::cross_entropy;
  };
  if (!compute.target().autocast || std::ranges::none_of(compute.used(), is_layer)) return;
  std::set<std::string> names;
  for (const ops::Implementation* used : compute.used()) {
    if (used->multiplies_in_float32) names.insert(used->names[0]);
  }
  add_note(result.notes, "bf16_products", "{}{}",
           kernels::bf16_unit() == kernels::Bf16Unit::none
               ? "bench's kernels have no bf16 instructions for this CPU: they round to bf16 but multiply in "
                 "fp32, which is no faster than --precision fp32"
               : "on a CPU, bench's kernels multiply in bf16 but keep their sums and activations in fp32",
           names.empty() ? "" : "; all in fp32: " + join(std::vector(names.begin(), names.end()), ", "));
}

/// Of all ranks.
void note_damaged_pictures(const Data& data, Group& group, Result& result) {
  constexpr std::ptrdiff_t kMostNamed = 10;
  if (!data.train.reader || !data.train.reader->varies()) return;
  std::set<std::string> damaged;
  for (const Split* split : {&data.train, &data.test}) {
    for (const std::string& lines : group.gather(join(split->reader->damaged(), "\n"))) {
      for (const std::string& line : bench::split(lines, '\n')) damaged.insert(line);
    }
  }
  damaged.erase("");
  if (damaged.empty()) return;
  const std::vector named(damaged.begin(),
                          std::next(damaged.begin(), std::min(std::ssize(damaged), kMostNamed)));
  result.notes.push_back(
      {"damaged_pictures", "left out " + counted(std::ssize(damaged), "damaged picture"),
       /*doubtful=*/std::ssize(damaged) > 1 + (data.train.count() + data.test.count()) / 100,
       join(named, ", ") + (damaged.size() > named.size() ? " and more" : "")});
}

}  // namespace

void measure_network(const Run& run, Setup& setup, const EpochWrapper& wrap) {
  const Paths& paths = run.request.paths;
  Result& result = run.result;
  Summary& summary = result.summary;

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
  estimate_length(run, setup, engine);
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
  warm_up(engine, instruments, result);
  *summary.warmup_s += racing_s;
  const auto note_memory = [&] {
    summary.peak_memory_bytes = io::peak_resident_bytes();
    summary.peak_device_memory_bytes = run.device.peak_memory_bytes();
  };
  if (run.request.search_bytes) return note_memory();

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
  run.group.set_timeout(INFINITY);  // what is left, each does alone
  rate_work(run, setup);
  run.observer.measured(result);

  if (!run.group.leads()) return;
  if (!paths.save.empty()) save_trained(setup, paths.save, result);
  if (draw) attempt(result, kOutputFailed, "the pictures", draw);
  diagnose(run, setup, engine);
}

}  // namespace bench
