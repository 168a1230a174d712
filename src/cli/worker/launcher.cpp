#include "launcher.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cmath>
#include <iostream>

#include "backends/backends.h"
#include "backends/ranks/ranks.h"
#include "base/interrupt.h"
#include "base/process/process.h"
#include "bench/base/clock.h"
#include "bench/base/text.h"
#include "ops/device/failure.h"
#include "results/json.h"
#include "workloads/health/loads/job.h"

namespace bench {
namespace {

/// For rank 0 to speak and save before the launcher, seeing another rank end, kills it.
constexpr unsigned kGraceSeconds = 3;

void complain(const std::string& text) { std::cerr << "bench: " + printable(text) + "\n"; }

/// As a Spec's command, it asks for no run.
constexpr const char* kSurvey = "accept";

/// Any failure ends the job, since the other ranks would wait for this one.
JobSurvey survey(const Request& request, Group& group) try {
  group.set_timeout(request.timeout_s);
  const std::vector<DeviceId>& devices = request.rank_devices;
  return survey_job(*open_device(devices[group.local().rank % devices.size()]), group);
} catch (const std::exception& error) {
  throw Error(failure_text(error), interrupts() > 0 ? Exit::interrupted : Exit::failed);
}

class Leader : public WorkerExecutor {
 public:
  explicit Leader(Group& group) : group_(group) {}

  std::optional<int64_t> launched_ranks() const override { return group_.shard().ranks; }

  Result run(const Request& request, Observer& observer) override {
    if (broken) throw Error("the job had already failed", Exit::failed);
    Request launched = request;
    launched.launched_s = steady_s();
    group_.gather(to_json(launched));
    Result result;
    try {
      result = bench::run(launched, group_, observer);
    } catch (const Error& error) {
      broken = error.status() != Exit::bad_input;  // which all ranks have met together
      throw;
    }
    broken = result.status == Status::failed;
    if (runs_++ > 0) {
      result.summary.peak_memory_bytes = result.summary.peak_device_memory_bytes = std::nullopt;
      for (RankResult& rank : result.ranks) rank.peak_memory_bytes.reset();
      result.notes.push_back(
          {"shared_process",
           "under a launcher all runs share their processes, so intervals may be too narrow", true});
    }
    return result;
  }

  JobSurvey survey_job(const std::vector<DeviceId>& devices) override {
    const Request request{.spec = {.command = kSurvey}, .rank_devices = devices};
    group_.gather(to_json(request));
    broken = true;
    JobSurvey job = survey(request, group_);
    broken = false;
    return job;
  }

  bool broken = false;

 private:
  Group& group_;
  int64_t runs_ = 0;
};

/// Until rank 0 sends nothing. Returns why it could not go on, if so.
std::optional<std::string> follow(Group& group) {
  Observer nobody;
  while (true) {
    group.set_timeout(INFINITY);
    const std::string request = group.gather("")[0];
    if (request.empty()) return std::nullopt;
    try {
      const auto asked = from_json<Request>(request);
      if (asked.spec.command == kSurvey) {
        survey(asked, group);
        continue;
      }
      const Result result = run(asked, group, nobody);
      if (result.status == Status::failed) return result.notes.back().text;
    } catch (const Error& error) {
      if (error.status() != Exit::bad_input) return error.what();
    }
  }
}

/// Every command that would run something first asks for the count of ranks. The others, such as --version,
/// work.
class Refuser : public WorkerExecutor {
 public:
  Refuser(const Launch& launch, Error error) : speaks_(launch.speaks), error_(std::move(error)) {}

  std::optional<int64_t> launched_ranks() const override {
    if (speaks_) throw Error(error_);
    sleep(kGraceSeconds);
    _exit(static_cast<int>(error_.status()));
  }

 private:
  bool speaks_;
  Error error_;
};

std::unique_ptr<Group> join_ranks(const Launch& launch) {
  if (launch.launcher == Launcher::unsupported) {
    throw Error(
        "this launcher started several ranks but speaks no protocol that bench does; use 'srun --mpi=pmi2', "
        "mpirun or torchrun, or start one process with --ranks");
  }
  if (launch.launcher == Launcher::pmi && pmi_server_hung_up())
    throw Error(
        "this launcher lets its ranks join only one job, and they have; launch each bench command apart");
  // Meeting the others polls for no interrupt, and there is nothing to save yet.
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, SIG_DFL);
  const ScopeExit catch_again(catch_interrupts);
  if (launch.launcher == Launcher::torchrun) serve_pmi_from_torchrun(launch.place);
  std::unique_ptr<Group> group =
      join_mpi_job(launch.place.ranks, launch.launcher == Launcher::open_mpi ? Mpi::open_mpi : Mpi::mpich);
  // What this process starts is no rank.
  for (const char* name :
       {"TORCHELASTIC_RUN_ID", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", "PMIX_RANK"})
    unsetenv(name);
  return group;
}

/// Returns only if no other rank is left waiting for this one.
int take_part(const Launch& launch, const std::function<int(Executor&)>& lead) {
  std::unique_ptr<Group> group;
  try {
    group = join_ranks(launch);
  } catch (const Error& error) {
    Refuser refuser(launch, error);
    return lead(refuser);
  }
  if (!group->leads()) {
    const auto failure = follow(*group);
    if (!failure) return 0;
    group->set_timeout(INFINITY);
    sleep(kGraceSeconds);
    complain(fmt::format("rank {} failed: {}", launch.place.rank, *failure));
    _exit(static_cast<int>(Exit::failed));
  }
  Leader leader(*group);
  const int status = lead(leader);
  if (leader.broken) _exit(status);  // the parent has the others ended
  group->set_timeout(INFINITY);
  group->gather("");
  return status;
}

}  // namespace

int join_launched_job(const Launch& launch, const std::function<int(Executor&)>& lead) {
  try {
    // The launcher would not say which rank had died, and might not end the others, so a parent stays behind.
    Channel farewell;
    const std::optional<Ending> ending = continue_in_child();
    if (!ending) {
      const int status = take_part(launch, lead);
      farewell.send_back("");
      return status;
    }
    bool left_in_order = false;
    farewell.receive([&](const std::string& /*line*/) { left_in_order = true; });
    if (ending->signal != 0)
      complain(fmt::format("rank {} {}, which ends the job", launch.place.rank, to_string(*ending)));
    const int status = ending->signal == 0 ? ending->status : static_cast<int>(Exit::failed);
    if (!left_in_order && launch.launcher == Launcher::pmi) abort_pmi_job(status);
    return status;
  } catch (const Error& error) {
    complain(error.what());
    return static_cast<int>(error.status());
  }
}

}  // namespace bench
