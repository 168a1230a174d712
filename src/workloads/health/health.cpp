#include "health.h"

#include <array>

#include "base/host/resources.h"
#include "base/interrupt.h"
#include "bench/base/clock.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "checks.h"
#include "results/version.h"
#include "workloads/sweep/precisions.h"

namespace bench::health {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

/// A driver without a GPU is a fault. So is no driver, if a GPU is there or was asked for.
HealthCheck no_gpu(const GpuList& found, bool asked) {
  const bool expected = asked || found.driver || found.present;
  return judged("GPU", expected ? Outcome::failed : Outcome::unread, "NOT ON A GPU: " + found.problem,
                expected ? "one that runs" : "",
                "if this machine should have one, see nvidia-smi; --device cpu checks the CPU alone");
}

void add(HealthReport& report, const std::string& device, const Checks& checks) {
  for (const HealthCheck& check : checks) report.checks.emplace_back(check).device = device;
}

/// A load that a ulimit leaves no room for says nothing of the machine. The CPU's libraries crash when
/// they get no memory.
void refuse_a_limit(const StressTask& task, const Stress& answer) {
  const auto remedy = io::address_space_remedy();
  const std::string failure = lower(answer.failure.value_or(""));
  const bool is_for_room =
      std::ranges::any_of(std::array{"alloc", "out of memory", "address space", "temporarily unavailable"},
                          [&](const char* words) { return failure.find(words) != std::string::npos; });
  if (remedy && is_for_room) throw Error("the check ran out of address space; " + *remedy, Exit::failed);
  if (remedy && task.device.is_cpu() && failure.starts_with("its process ended"))
    throw Error(fmt::format("the check did not finish: {}, perhaps at a limit; {}", *answer.failure, *remedy),
                Exit::failed);
}

HealthCheck all_reduce(const std::vector<StressTask>& tasks, Executor& executor, HealthReport& report) {
  try {
    report.all_reduce = executor.all_reduce(mapped(tasks, &StressTask::device));
    return all_reduce_check(*report.all_reduce, report.devices);
  } catch (const Error& error) {
    if (error.status() != Exit::failed)  // an interrupt, or a build without MPI or NCCL
      return judged("all-reduce", Outcome::unread, error.what(), "", "it was not tried to the end");
    return judged("all-reduce", Outcome::failed, error.what(), "that it ends",
                  "the GPUs cannot train together; run it again with NCCL_DEBUG=WARN");
  }
}

}  // namespace

Plan plan(const Flag& device, double seconds, const Host& host) {
  // A GPU that cannot be used is a finding here.
  const Placement placement =
      place(device.match({{"cuda", {"gpu"}}}) ? Flag{device.name, "auto"} : device, host);
  Plan planned;
  if (!placement.all_wanted || lower(device.text).ends_with(":all")) {
    const bool wants_gpus = !device.match({{"cpu"}});
    const GpuList found = wants_gpus ? host.gpus() : GpuList();
    if (wants_gpus && found.gpus.empty()) planned.checks.push_back(no_gpu(found, !device.automatic()));
    for (size_t i = 0; i < found.gpus.size(); ++i) {
      if (found.gpus[i].problem.empty()) continue;
      planned.checks.push_back({to_string(DeviceId::gpu(i)), "GPU", Outcome::failed, found.gpus[i].problem,
                                "that it runs", "see nvidia-smi and dmesg, and whether this build suits it"});
    }
  }
  if (!placement.gpu) {
    planned.tasks.push_back(
        {.precision = Precision::fp32, .side = 512, .block_bytes = 8 * kMebibyte, .seconds = seconds});
  }
  const std::vector<DeviceId>& gpus = placement.gpus;
  for (size_t i = 0; i < gpus.size(); ++i) {
    const Placement one = place_on(gpus[i], host);
    const bool small = one.gpu->memory_bytes < 5000 * kMebibyte;
    planned.tasks.push_back(
        {.device = gpus[i],
         .peer = gpus.size() > 1 ? std::optional(gpus[(i + 1) % gpus.size()]) : std::nullopt,
         .precision = fastest_precision(one, host),
         .side = small ? 4096 : 8192,
         .block_bytes = (small ? 64 : 256) * kMebibyte,
         .seconds = seconds});
  }
  return planned;
}

HealthReport examine(const Plan& plan, Executor& executor) {
  const std::vector<Stress> answers = executor.stress(plan.tasks);
  for (size_t i = 0; i < answers.size(); ++i) refuse_a_limit(plan.tasks.at(i), answers[i]);
  HealthReport report{.tool = this_tool(), .seconds = plan.tasks.at(0).seconds, .checks = plan.checks};
  for (const Stress& answer : answers) {
    if (report.machine.cpu.empty()) report.machine = answer.machine;
    report.devices.insert(report.devices.end(), answer.devices.begin(), answer.devices.end());
  }
  for (size_t i = 0; i < answers.size(); ++i) {
    const Stress& answer = answers[i];
    const bool is_gpu = plan.tasks[i].device.is_gpu();
    const bool met_peer = is_gpu && !answer.devices.empty() && answer.devices[0].peer;
    if (answer.failure && !met_peer) {
      add(report, is_gpu ? to_string(plan.tasks[i].device) : "",
          {judged("load", Outcome::failed, "it did not get to the end: " + *answer.failure, "that it does",
                  io::address_space_remedy().value_or("free the memory") +
                      " if that ran out; otherwise see dmesg, and do not train on it")});
    }
    for (const DeviceStress& device : answer.devices) {
      add(report, device.device, load_checks(device, report.devices, is_gpu));
      if (!is_gpu) continue;
      add(report, device.device, bandwidth_checks(device));
      if (met_peer) add(report, device.device, {peer_check(device, answer.failure, report.devices)});
      add(report, device.device, driver_checks(device));
    }
    if (answer.host) add(report, "", host_checks(*(report.host = answer.host)));
  }
  if (plan.tasks.size() > 1 && interrupts() == 0) {
    const bool all_ran = !contains(report.names_of(Outcome::failed), "load");
    add(report, "",
        {all_ran
             ? all_reduce(plan.tasks, executor, report)
             : judged("all-reduce", Outcome::unread, "a GPU had failed", "", "leave it out, with --device")});
  }
  report.interrupted = interrupts() > 0;
  report.date = utc_now();
  return report;
}

}  // namespace bench::health
