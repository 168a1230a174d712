#include "results/suite.h"

#include <fmt/format.h>

#include <cmath>

#include "bench/sweep/sweep.h"
#include "commands.h"
#include "suite_plan.h"
#include "workloads/sweep/console.h"

namespace bench::cli {
namespace {

/// A run makes its warm-up steps and at least one more. Training reaches a half to a quarter of the matrix
/// rate.
std::string time_on_cpu(const Suite& suite, int64_t repeats, const Spec& spec, Executor& executor) {
  const double flops_per_s =
      executor.ceilings(spec.device, spec.threads, {spec.precision}).matrix.at(0).flops_per_s;
  const auto duration_at = [&](double share) {
    double round_s = 0;
    for (const Suite::Entry& entry : suite.entries) {
      const double step_s =
          entry.flops_per_sample * static_cast<double>(entry.batch_size) / (share * flops_per_s);
      round_s += step_s * (static_cast<double>(entry.warmup) + std::ceil(entry.time / step_s));
    }
    return duration_text(round_s * static_cast<double>(repeats));
  };
  return fmt::format(
      "on this CPU the large suite takes {} to {}, going by the {} GFLOP/s of a matrix product",
      duration_at(0.5), duration_at(0.25), with_commas(flops_per_s / 1e9));
}

/// Its weights train in bf16, which fp16's loss scaling does not allow.
bool takes_second_suite(const Spec& spec, const Host& host) {
  constexpr int64_t kLeastBytes = int64_t{39} << 30;  // an A100 of 40 GB offers 39.3 GiB
  return spec.device.is_gpu() && spec.precision == Precision::bf16 &&
         place_on(spec.device, host).gpu->memory_bytes >= kLeastBytes;
}

}  // namespace

Exit suite_command(const Arguments& arguments, Context& context) {
  Flags flags("bench suite", "Runs a fixed set of cases on synthetic data, and gives a score.",
              "Examples:\n"
              "  bench suite --json this-machine.json\n"
              "  bench suite --large --label 'rented H100' --price '$2.50' --json h100.json\n"
              "  bench suite --quick --device cpu\n");
  const Flag& large =
      flags.add_switch("large", "For comparing GPUs: large models in 16 bits, and more from 40 GB");
  const Flag& quick = flags.add_switch("quick", "A smoke run of small cases, with a score of its own");
  const Flag& force = flags.add_switch("force", "Run --large on a CPU, however long it takes");
  const Flag& device = flags.add("device", "NAME", "cuda", "cpu, cuda, cuda:N or auto", kDeviceWords);
  const Flag& threads = flags.add("threads", "N", "auto", "Compute threads");
  const Flag& repeat = flags.add("repeat", "N", "", "Rounds [5; 3 with --large, 2 with --quick]");
  const Flag& label = flags.add("label", "TEXT", "", "A name for these runs in results");
  flags.add_switch("offline", "Changes nothing: a suite never downloads");
  const OutputOptions output{flags};
  if (!flags.parse(arguments, context.out)) return Exit::ok;

  const Suite& suite =
      large.on() ? (quick.on() ? kQuickLargeSuite : kLargeSuite) : (quick.on() ? kQuickSuite : kFullSuite);
  const int64_t repeats = repeat.optional_integer(1, kMaxRuns).value_or(suite.repeats);
  const Host host = this_host(context.executor);
  std::vector<Request> cases = plan_suite(suite, device, threads, label.text, host, context);
  if (&suite == &kLargeSuite && takes_second_suite(cases[0].spec, host)) {
    std::ranges::move(plan_suite(kSecondLargeSuite, device, threads, label.text, host, context),
                      std::back_inserter(cases));
  }
  const Request& first = cases[0];
  if (&suite == &kLargeSuite && first.spec.device.is_cpu()) {
    const std::string length = time_on_cpu(suite, repeats, first.spec, context.executor);
    const bool fell_back = std::ranges::count(first.notes, kCpuFallback, &Note::code) > 0;
    if (!force.on()) {
      throw Error("{}{}; add --quick to rehearse it, or --force to run it",
                  fell_back ? fmt::format("NOT ON A GPU: {}, and ", why_no_gpu(host.gpus())) : "", length);
    }
    print_note(context, {kLongRun, length});
  }
  const Exit status = run_sweep(cases, repeats, output, context);
  if (!suite.large && first.spec.device.is_gpu() && status != Exit::interrupted) {
    print_note(context, {.text = "on a fast GPU these cases mostly measure the host; 'bench suite --large' "
                                 "tells GPUs apart"});
  }
  return status;
}

}  // namespace bench::cli
