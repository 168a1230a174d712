#include "workloads/health/health.h"

#include "bench/base/flags.h"
#include "bench/base/text.h"
#include "commands.h"
#include "results/formats/formats.h"
#include "results/json.h"
#include "workloads/sweep/outputs.h"

namespace bench::cli {
namespace {

void save(const HealthReport& report, const io::Path& path, bool from_a_gpu, Context& context) {
  const char* reason = report.interrupted && has_content(path)  ? "this check did not finish"
                       : would_replace_a_gpus(path, from_a_gpu) ? kHoldsAGpus
                                                                : nullptr;
  io::replace_file(reason != nullptr ? path_beside(path, FileKind::health, reason, context.err) : path,
                   to_json(report) + "\n", path);
}

}  // namespace

Exit health_command(const Arguments& arguments, Context& context) {
  Flags flags("bench health", "Loads all GPUs at once, or else all cores, and says whether they are sound.",
              "It takes most of the free memory, changes no setting, and exits 1 on a failure.\n\n"
              "Examples:\n  bench health\n  bench health --time 600 --label 'rack 2' --json health.json\n");
  const Flag& device =
      flags.add("device", "NAME", "auto", "cpu, cuda, cuda:N, cuda:0+1 or auto", kDeviceWords);
  const Flag& time = flags.add("time", "S", "60", "Seconds under load");
  const Flag& label = flags.add("label", "TEXT", "", "The machine's name, as in its results");
  const Flag& json = flags.add("json", "FILE", "", "Save the checks; - prints only JSON");
  flags.add_switch("quiet", "Show no progress");
  const Flag& verbose = flags.add_verbose();
  const Flag& strict = flags.add_switch("strict", "Exit 1 on a doubtful check too");
  if (!flags.parse(arguments, context.out)) return Exit::ok;
  const double seconds = health::seconds_in(time);
  const std::string path = json.path();
  FileUses uses;
  if (path != "-") uses.add_output(path, FileKind::health);
  const Host host = this_host(context.executor);
  if (host.launched_ranks > 1)
    throw Error(
        "health checks one machine; start one process on each with no launcher, or launch 'bench accept'");

  const health::Plan plan = health::plan(device, seconds, host);
  HealthReport report = health::examine(plan, context.executor);
  report.label = label.text;
  context.out << (path == "-" ? to_json(report) + "\n"
                              : report::render(report, {context.columns, verbose.on()}))
              << std::flush;
  if (json.given && path != "-") save(report, path, plan.tasks[0].device.is_gpu(), context);
  if (report.interrupted) return Exit::interrupted;
  return report.fails(strict.on()) ? Exit::failed : Exit::ok;
}

}  // namespace bench::cli
