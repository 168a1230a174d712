#include <fcntl.h>
#include <unistd.h>

#include "base/activity.h"
#include "base/interrupt.h"
#include "bench/base/clock.h"
#include "bench/base/ranges.h"
#include "commands.h"
#include "results/html/page.h"
#include "suite_plan.h"
#include "workloads/health/health.h"
#include "workloads/health/loads/disk.h"
#include "workloads/sweep/sweep.h"

namespace bench::cli {
namespace {

struct AcceptOptions {
  Flags& flags;
  const Flag& dir = flags.add("dir", "DIR", ".", "A folder on the disk that training will read from");
  const Flag& label = flags.add("label", "TEXT", "", "The machine's name");
  const Flag& page = flags.add("output", "FILE", "", "Write a page too; also as -o");
  const Flag& device =
      flags.add("device", "NAME", "auto", "cpu, cuda, cuda:N, cuda:0+1 or auto", kDeviceWords);
  const Flag& time = flags.add("time", "S", "", "Seconds under load [60; 2 with --quick]");
  const Flag& quick = flags.add_switch("quick", "Rehearse it, with small sizes");
  OutputOptions output{flags, {"text", "json"}};
};

/// Claims it, since other machines may be starting in the same shared folder. It goes again if it stays
/// empty.
class UsualFile : Uncopyable {
 public:
  UsualFile() {
    for (int number = 2;
         io::Descriptor(open(name.c_str(), O_CREAT | O_EXCL | O_CLOEXEC, 0666)).number() < 0 &&
         io::is_there(name);
         ++number)
      name = fmt::format("accept-{}.json", number);
  }
  ~UsualFile() {
    if (!has_content(name)) unlink(name.c_str());
  }

  std::string name = "accept.json";
};

/// Null where a GPU should be and none runs, since a CPU's score would pass for it.
const Suite* suite_for(const health::Plan& plan, bool quick, const Host& host) {
  constexpr int64_t kLeastForLarge = int64_t{14} << 30;  // what is left of 16 GB with ECC on
  const DeviceId& device = plan.tasks[0].device;
  if (device.is_cpu() && std::ranges::count(plan.checks, Outcome::failed, &HealthCheck::outcome) > 0)
    return nullptr;
  if (device.is_gpu() && place_on(device, host).gpu->memory_bytes >= kLeastForLarge)
    return quick ? &kQuickLargeSuite : &kLargeSuite;
  return quick ? &kQuickSuite : &kFullSuite;
}

/// The file says that it is unfinished until the very end, whatever ends it.
HealthReport examine_machine(const health::Plan& plan, const AcceptOptions& options,
                             const std::string& folder, Sweep& sweep, Executor& executor) {
  const bool quick = options.quick.on();
  const Scoped<std::string> stage(activity_stage, "1/3 health: ");
  HealthReport report = health::examine(plan, executor);
  report.label = options.label.text;
  report.rehearsal = quick;
  report.interrupted = true;
  sweep.keep_checks(report);

  activity_stage = "2/3 disk: ";
  if (interrupts() == 0)
    health::examine_disk({folder, int64_t{quick ? 128 : 2048} << 20, quick ? 1.0 : 10.0}, executor, report);
  sweep.keep_checks(report);

  activity_stage = "3/3 suite: ";
  // A device that crashed or hung under load would do so again.
  if (!contains(report.names_of(Outcome::failed), "load")) sweep.measure(/*lists_runs=*/false);
  health::judge_suite(sweep.file().runs(), report);
  report.interrupted = interrupts() > 0 || is_cut_short(sweep.file().runs());
  report.date = utc_now();
  return report;
}

void write_page(const io::Path& path, const Sweep& sweep, Context& context) {
  const report::ResultFile& file = sweep.file();
  const std::string name = sweep.json().empty() ? "this machine" : io::Path(sweep.json()).filename().string();
  std::vector<Side> sides;
  if (!file.runs().empty()) sides.push_back({name, file.runs()});
  const io::Path target = file.health()->interrupted && has_content(path)
                              ? path_beside(path, FileKind::page, "this check did not finish", context.err)
                              : path;
  io::replace_file(target, report::make_page(sides, {}, {{name, *file.health()}}).html, path);
  context.err << "wrote " << printable(target.string()) << "\n";
}

}  // namespace

Exit accept_command(const Arguments& arguments, Context& context) {
  Flags flags("bench accept",
              "Checks a machine's health, links and disk, and scores it, in about ten minutes.",
              "It exits 1 if a check fails, and saves to accept.json unless --json is given.\n"
              "Under a launcher, it checks the links between the machines instead.\n\n"
              "Examples:\n"
              "  bench accept --dir /data --label 'rack 1' --price '$2.50' -o rack-1.html\n"
              "  mpirun -n 16 -hosts a,b bench accept --json job.json\n");
  const AcceptOptions options{flags};
  const OutputOptions& output = options.output;
  flags.withdraw(output.mat, "is not for 'bench accept', whose checks it would leave out");
  flags.withdraw(output.resume, "is not for 'bench accept', which checks a machine in one go");
  if (!flags.parse(with_long_output(arguments), context.out)) return Exit::ok;
  const bool quick = options.quick.on();
  const double seconds = options.time.given ? health::seconds_in(options.time) : quick ? 2 : 60;
  const std::string folder = options.dir.path();

  const Host host = this_host(context.executor);
  const bool launched = host.launched_ranks > 1;
  if (!launched) check_disk_folder(folder);
  const health::Plan plan = health::plan(options.device, seconds, host);
  const Suite* suite = launched ? nullptr : suite_for(plan, quick, host);
  std::vector<Request> cases;
  if (suite != nullptr) {
    // Only the large suite takes several GPUs.
    const Flag device = suite->large ? options.device : Flag{"device", to_string(plan.tasks[0].device)};
    cases = plan_suite(*suite, device, {"threads", "auto"}, options.label.text, host, context);
  }
  std::optional<UsualFile> usual;
  if (!output.json.given) usual.emplace();
  Sweep sweep(cases, suite != nullptr ? suite->repeats : 0, output, context, usual ? usual->name : "");
  sweep.uses().add_output(options.page.path(), FileKind::page);

  HealthReport report;
  if (launched) {
    report = health::examine_job(plan, context.executor);
    report.label = options.label.text;
  } else {
    report = examine_machine(plan, options, folder, sweep, context.executor);
  }
  sweep.keep_checks(report);
  const Exit status = sweep.conclude({});
  if (usual) context.err << "wrote " << printable(sweep.json()) << "\n";
  if (options.page.given) write_page(options.page.path(), sweep, context);
  return status == Exit::ok && report.fails(output.strict.on()) ? Exit::failed : status;
}

}  // namespace bench::cli
