#include "results/suite.h"

#include <fmt/format.h>

#include <cmath>

#include "backends/ranks/ranks.h"
#include "bench/base/ranges.h"
#include "bench/device/group.h"
#include "bench/sweep/sweep.h"
#include "commands.h"
#include "results/formats/formats.h"
#include "workloads/network/plan.h"
#include "workloads/sweep/console.h"
#include "workloads/sweep/precisions.h"

namespace bench::cli {
namespace {

/// Plans an entry as if its flags had been typed, so that it is resolved and checked like any other case.
Request plan_entry(const Suite& suite, const Suite::Entry& entry, const Arguments& chosen, const Host& host,
                   Context& context) {
  Arguments arguments = {"--data",       "synthetic",
                         "--limit",      std::to_string(suite.limit),
                         "--model",      entry.model,
                         "--engine",     entry.engine,
                         "--batch_size", std::to_string(entry.batch_size),
                         "--time",       fmt::format("{}", entry.time),
                         "--warmup",     std::to_string(entry.warmup)};
  // The rate is well clear of divergence, which would cost the score.
  if (!suite.large) arguments.insert(arguments.end(), {"--lr=0.01", "--precision=fp32"});
  arguments.insert(arguments.end(), entry.flags.begin(), entry.flags.end());
  arguments.insert(arguments.end(), chosen.begin(), chosen.end());
  Flags flags("bench suite", "", "");
  const CaseOptions options{flags};
  flags.parse(arguments, context.out);
  std::vector<Request> cases = plan_any_size(options, {.offline = true}, host);
  if (cases.size() != 1 || (cases[0].spec.ranks > 1 && !options.ranks.given) ||
      (suite.large && host.launched_ranks > 1))
    throw Error(
        "a suite scores one device, so --device and --threads take one value here, and there is one rank");
  cases[0].spec.suite = suite.version;
  for (Note& note : cases[0].notes) {
    if (note.code == kOutOfMemory)
      note.text = split(note.text, ';')[0] + "; a suite's batches are fixed, so that scores compare";
  }
  return cases[0];
}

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

std::vector<Request> plan_large(const Suite& suite, const Flag& device, const Flag& threads, Arguments chosen,
                                const Host& host, Context& context) {
  const Placement placement = place(device.items().front(), host);
  const int64_t gpus = std::ssize(placement.gpus);
  const bool scales = gpus > 1 && mpi_problem().empty();
  // One GPU gets the threads that each of several will have, so that the two differ in their ranks alone.
  const io::ThreadCount share = host.threads(scales ? gpus : 1);
  if (threads.automatic()) chosen.push_back(fmt::format("--threads={}", share.threads));
  chosen.push_back("--precision=" + to_string(fastest_precision(placement, host)));
  if (placement.all_wanted) chosen.emplace_back("--ranks=1");
  auto cases = mapped(suite.entries,
                      [&](const auto& entry) { return plan_entry(suite, entry, chosen, host, context); });
  chosen.insert(chosen.end(), {fmt::format("--ranks={}", gpus), "--scaling=weak"});
  for (const Suite::Entry& entry : suite.entries) {
    if (scales && entry.scales) cases.push_back(plan_entry(suite, entry, chosen, host, context));
  }
  if (gpus > 1 && !scales)
    add_note(cases[0].notes, "no_scaling", "scaling over the {} GPUs is left out: {}", gpus, mpi_problem());
  for (Request& request : cases) {
    if (threads.automatic()) request.threads_from = share.source;
  }
  return cases;
}

}  // namespace

Exit suite_command(const Arguments& arguments, Context& context) {
  Flags flags("bench suite", "Runs a fixed set of cases on synthetic data, and gives a score.",
              "Examples:\n"
              "  bench suite --json this-machine.json\n"
              "  bench suite --large --label 'rented H100' --price 2.50 --json h100.json\n"
              "  bench suite --quick --device cpu\n");
  const Flag& large = flags.add_switch("large", "For comparing GPUs: four large models in 16 bits");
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
  const Arguments chosen = {"--device=" + device.text, "--threads=" + threads.text, "--label=" + label.text};
  std::vector<Request> cases = suite.large ? plan_large(suite, device, threads, chosen, host, context)
                                           : mapped(suite.entries, [&](const auto& entry) {
                                               return plan_entry(suite, entry, chosen, host, context);
                                             });
  for (Request& request : cases) request.device_given = device.given;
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
