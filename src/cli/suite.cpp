#include "bench/core/suite.h"

#include <fmt/format.h>

#include "bench/core/ranges.h"
#include "bench/sweep/sweep.h"
#include "bench/workloads/network/plan.h"
#include "commands.h"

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
                         "--warmup",     std::to_string(entry.warmup),
                         "--lr",         "0.01"};  // well clear of divergence, which would cost the score
  arguments.insert(arguments.end(), entry.flags.begin(), entry.flags.end());
  arguments.insert(arguments.end(), chosen.begin(), chosen.end());
  Flags flags("bench suite", "", "");
  const CaseOptions options{flags};
  flags.parse(arguments, context.out);
  std::vector<Request> cases = plan(options, {.offline = true}, host);
  if (cases.size() != 1 || cases[0].spec.ranks > 1)
    throw Error(
        "a suite scores one device, so --device and --threads take one value here, and there is one rank");
  cases[0].spec.suite = suite.version;
  return cases[0];
}

}  // namespace

Exit suite_command(const Arguments& arguments, Context& context) {
  Flags flags("bench suite", "Runs a fixed set of cases on synthetic data, and gives one score.",
              "Examples:\n  bench suite --json this-machine.json\n  bench suite --quick --device cpu\n");
  const Flag& quick = flags.add_switch("quick", "A smoke run of a few seconds, with a score of its own");
  const Flag& device = flags.add("device", "NAME", "cuda", "cpu, cuda, cuda:N or auto", kDeviceWords);
  const Flag& threads = flags.add("threads", "N", "auto", "Compute threads");
  const Flag& repeat = flags.add("repeat", "N", "", "Rounds [5, or 2 with --quick]");
  const Flag& label = flags.add("label", "TEXT", "", "A name for these runs in results");
  flags.add_switch("offline", "Changes nothing: a suite never downloads");
  const OutputOptions output{flags};
  if (!flags.parse(arguments, context.out)) return Exit::ok;

  const Suite& suite = quick.on() ? kQuickSuite : kFullSuite;
  const Host host = this_host(context.executor);
  const Arguments chosen = {"--device=" + device.text, "--threads=" + threads.text, "--label=" + label.text};
  const auto cases = mapped(
      suite.entries, [&](const auto& entry) { return plan_entry(suite, entry, chosen, host, context); });
  return run_sweep(cases, repeat.optional_integer(1, kMaxRuns).value_or(suite.repeats), output, context);
}

}  // namespace bench::cli
