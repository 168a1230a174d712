#include "health.h"

#include <array>

#include "base/activity.h"
#include "base/host/resources.h"
#include "base/interrupt.h"
#include "bench/base/clock.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "checks.h"
#include "results/compare/cases.h"
#include "results/suite.h"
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

/// One way. It is the same from the V100 to the H200.
double nvlink_bytes_per_s(int64_t capability) {
  return capability >= 100 ? 50e9 : capability == 86 ? 14e9 : capability < 70 ? 20e9 : 25e9;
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
  announce("timing the all-reduce");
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

double seconds_in(const Flag& time) {
  constexpr double kMostSeconds = 7 * 24 * 3600;
  if (time.positive() > kMostSeconds)
    throw time.unfit(fmt::format("at most {:.0f}, which is a week", kMostSeconds));
  return time.positive();
}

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
         .seconds = seconds,
         .others = gpus,
         .nvlink_bytes_per_s = nvlink_bytes_per_s(one.gpu->capability)});
    std::erase(planned.tasks.back().others, gpus[i]);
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
      if (answers.size() > 1) add(report, device.device, path_checks(device, report.devices));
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

void examine_disk(const DiskTask& task, Executor& executor, HealthReport& report) {
  add(report, "", disk_checks(report.disk.emplace(executor.test_disk(task))));
}

void judge_suite(const std::vector<Result>& runs, HealthReport& report) {
  Reading wanted_per_s;
  for (const Case& one : cases_of(runs)) {
    const Spec& spec = one.spec();
    if (one.failed()) {
      add(report, "",
          {judged("suite", Outcome::failed,
                  describe(spec, {"model", "engine", "ranks"}) + " " + one.failure(),
                  "that every case trains",
                  "its error is in the file's notes; check the machine with 'bench verify'")});
    }
    // The case on all GPUs comes last. Without it, each is taken to want as much as the first.
    if (one.speed() && spec.suite == kLargeSuite.version && spec.model == "resnet50" && spec.tuned())
      wanted_per_s =
          *one.speed() * static_cast<double>(report.devices.size()) / static_cast<double>(spec.ranks);
  }
  if (!wanted_per_s || !report.disk || !report.disk->decoded_per_s) return;
  report.disk->wanted_per_s = wanted_per_s;
  add(report, "", {feed_check(*report.disk)});
}

HealthReport examine_job(const Plan& plan, Executor& executor) {
  JobSurvey job = executor.survey_job(mapped(plan.tasks, &StressTask::device));
  HealthReport report{.tool = this_tool(), .date = utc_now(), .machine = job.machine, .checks = plan.checks};
  std::ranges::copy(job_checks(job, plan.tasks[0].device.is_gpu()), std::back_inserter(report.checks));
  report.all_reduce = job.all_reduce;
  report.machines = job.machines;
  return report;
}

}  // namespace bench::health
