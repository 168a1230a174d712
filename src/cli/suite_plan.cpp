#include "suite_plan.h"

#include "backends/ranks/ranks.h"
#include "bench/base/ranges.h"
#include "workloads/network/plan.h"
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
  for (const Suite::Entry& entry : suite.entries) {
    if (!entry.in_fp8 || support_for(Precision::fp8, placement, host) != Support::native) continue;
    Arguments in_fp8 = chosen;
    in_fp8.emplace_back("--precision=fp8");
    cases.push_back(plan_entry(suite, entry, in_fp8, host, context));
  }
  chosen.insert(chosen.end(), {fmt::format("--ranks={}", gpus), "--scaling=weak"});
  for (const Suite::Entry& entry : suite.entries) {
    if (scales && entry.scales) cases.push_back(plan_entry(suite, entry, chosen, host, context));
  }
  if (gpus > 1 && !scales && std::ranges::any_of(suite.entries, &Suite::Entry::scales))
    add_note(cases[0].notes, "no_scaling", "scaling over the {} GPUs is left out: {}", gpus, mpi_problem());
  for (Request& request : cases) {
    if (threads.automatic()) request.threads_from = share.source;
  }
  return cases;
}

}  // namespace

std::vector<Request> plan_suite(const Suite& suite, const Flag& device, const Flag& threads,
                                const std::string& label, const Host& host, Context& context) {
  const Arguments chosen = {"--device=" + device.text, "--threads=" + threads.text, "--label=" + label};
  std::vector<Request> cases = suite.large ? plan_large(suite, device, threads, chosen, host, context)
                                           : mapped(suite.entries, [&](const auto& entry) {
                                               return plan_entry(suite, entry, chosen, host, context);
                                             });
  for (Request& request : cases) request.device_given = device.given;
  return cases;
}

}  // namespace bench::cli
