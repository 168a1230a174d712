#include <fmt/format.h>

#include <ostream>

#include "base/activity.h"
#include "bench/base/files.h"
#include "bench/base/flags.h"
#include "bench/base/text.h"
#include "commands.h"
#include "measure/ceilings.h"
#include "results/json.h"
#include "results/published/limits.h"
#include "results/text/published_text.h"
#include "workloads/sweep/console.h"
#include "workloads/sweep/executor.h"
#include "workloads/sweep/outputs.h"
#include "workloads/sweep/placement.h"
#include "workloads/sweep/precisions.h"

namespace bench::cli {
namespace {

std::string line(const std::string& name, const std::string& text) {
  return fmt::format("  {:<16}  {}\n", name, printable(text));
}

std::string text_of(const Ceilings& ceilings, const Placement& placement, const Host& host) {
  const Machine& machine = ceilings.machine;
  std::string text =
      placement.gpu
          ? fmt::format("{}: {}, {}, sm_{}\n", placement.device, printable(placement.gpu->name),
                        bytes_text(static_cast<double>(placement.gpu->memory_bytes)),
                        placement.gpu->capability)
          : fmt::format("cpu: {}, {}, {}; measured with {}\n", printable(machine.cpu),
                        counted(machine.cores, "core"), bytes_text(static_cast<double>(machine.memory_bytes)),
                        counted(ceilings.threads, "thread"));
  if (!published::is_possible(ceilings)) return text + line("rates", "withheld, since the timing is wrong");
  for (const MatrixRate& rate : ceilings.matrix) {
    const bool emulated = support_for(rate.precision, placement, host) == Support::emulated;
    text += line("matrix, " + to_string(rate.precision),
                 report::flops_text(rate.flops_per_s) + (emulated ? " (emulated)" : ""));
  }
  text += line("memory", report::bandwidth_text(ceilings.memory_bytes_per_s) + ", read plus written");
  if (ceilings.transfer_bytes_per_s)
    text += line("host to device", report::bandwidth_text(*ceilings.transfer_bytes_per_s) + ", pinned");
  text += line("launch", report::time_text(ceilings.launch_s) + " an operator");
  for (const std::string& beside : report::published_lines(ceilings)) text += line("published", beside);
  return text;
}

/// Measures it, and adds it to the report.
std::string all_reduce_text(const std::vector<DeviceId>& devices, Executor& executor, DeviceReport& report) {
  const std::string title =
      fmt::format("all-reduce over {} {} ranks", devices.size(), devices[0].is_cpu() ? "CPU" : "GPU");
  announce("timing the all-reduce");
  try {
    const AllReduce& sums = report.all_reduce.emplace_back(executor.all_reduce(devices));
    const std::string heading = fmt::format("{}, by {}\n", title, sums.library);
    const auto& gpu = report.devices.back().machine.gpu;
    if (devices[0].is_gpu() && gpu && sums.bytes_per_s > published::most_bytes_per_s(*gpu))
      return heading + line("rates", "withheld, since they exceed the GPU's peak");
    return heading + line("latency", report::time_text(sums.latency_s)) +
           line("bandwidth", report::bandwidth_text(sums.bytes_per_s) + ", for 32 MiB");
  } catch (const Error& error) {
    if (error.status() == Exit::interrupted) throw;
    return fmt::format("{} is unusable: {}\n", title, printable(error.what()));
  }
}

}  // namespace

Exit devices_command(const Arguments& arguments, Context& context) {
  Flags flags("bench devices",
              "Lists the CPU and GPUs and measures their ceilings, which later runs then compare with.",
              "Examples:\n  bench devices\n  bench devices --threads 8 --json devices.json\n");
  const Flag& threads = flags.add("threads", "N", "", "Compute threads [as for a run]");
  const Flag& ranks = flags.add("ranks", "N", "2", "CPU ranks to measure all-reduce with; 1 skips it");
  const Flag& json = flags.add("json", "FILE", "", "Save the figures; - prints only JSON");
  if (!flags.parse(arguments, context.out)) return Exit::ok;
  const Host host = this_host(context.executor);
  const int64_t thread_count = threads.optional_integer(1, 1024).value_or(host.threads(1).threads);
  const int64_t cpu_ranks = ranks.integer(1, 256);
  const std::string path = json.path();
  FileUses uses;
  if (path != "-") uses.add_output(path, FileKind::devices);
  const auto print = [&](const std::string& text) {
    if (path != "-") context.out << wrapped(text, context.columns) << std::flush;
  };

  DeviceReport report{.cuda = host.gpus()};
  const GpuList& found = report.cuda;
  std::vector<Placement> placements(1);
  for (size_t i = 0; i < found.gpus.size(); ++i) placements.push_back(place_on(DeviceId::gpu(i), host));
  for (const Placement& placement : placements) {
    if (placement.gpu && !placement.gpu->problem.empty()) {
      print(fmt::format("{} is unusable: {}\n", placement.device, printable(placement.gpu->problem)));
      continue;
    }
    std::vector precisions(kNetworkPrecisions.begin(), kNetworkPrecisions.end());
    std::erase_if(precisions, [&](Precision precision) {
      const Support support = support_for(precision, placement, host);
      return support == Support::absent || (precision == Precision::fp8 && support == Support::emulated);
    });
    Ceilings& ceilings =
        report.devices.emplace_back(context.executor.ceilings(placement.device, thread_count, precisions));
    ceilings.device = to_string(placement.device);
    const bool possible = published::is_possible(ceilings);
    if (!possible) {
      add_warning(
          ceilings.notes, kExceedsPeak,
          "a rate of {} exceeds its peak, so the timing is wrong and its ceilings are not kept; check "
          "it with 'bench verify' and 'bench health'",
          placement.device);
    }
    print(text_of(ceilings, placement, host));
    try {
      for (const Note& note : ceilings.notes) print_note(context, note);
      if (!save_ceilings(ceilings) && possible)
        context.err << "warning: so the ceilings of " << to_string(placement.device)
                    << " may be too low, and are not kept for later runs\n";
    } catch (const Error& error) {
      context.err << "warning: runs will not show their share of these ceilings: " << printable(error.what())
                  << " as BENCH_CACHE\n";
    }
  }
  for (const auto& devices : {std::vector<DeviceId>(cpu_ranks), place({"device", "auto"}, host).gpus}) {
    if (devices.size() > 1) print(all_reduce_text(devices, context.executor, report));
  }
  if (found.gpus.empty()) print("CUDA is unusable: " + printable(found.problem) + "\n");
  print(fmt::format("LibTorch {}, CUDA {}, cuDNN {}, driver {}\n", report.devices[0].machine.libtorch,
                    found.cuda.value_or("none"), found.cudnn.value_or("none"),
                    found.driver.value_or("none")));
  if (path == "-") {
    context.out << to_json(report) << "\n";
  } else if (json.given) {
    const bool beside = would_replace_a_gpus(path, report.devices.size() > 1);
    io::replace_file(beside ? path_beside(path, FileKind::devices, kHoldsAGpus, context.err) : io::Path(path),
                     to_json(report) + "\n", path);
  }
  return Exit::ok;
}

}  // namespace bench::cli
