#include "bench/run/launcher.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <iostream>

#include "bench/core/clock.h"
#include "bench/core/json.h"
#include "bench/core/text.h"
#include "bench/run/process.h"
#include "bench/run/run.h"

namespace bench {
namespace {

/// The variables with the rank and the count, of MPICH's launchers, Open MPI's and Slurm's.
constexpr std::array<std::pair<const char*, const char*>, 3> kVariables = {
    {{"PMI_RANK", "PMI_SIZE"},
     {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
     {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}}};

/// For rank 0 to speak and save before the launcher, seeing another rank end, kills it.
constexpr unsigned kGraceSeconds = 3;

void complain(const std::string& text) { std::cerr << "bench: " + printable(text) + "\n"; }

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
      const Result result = run(from_json<Request>(request), group, nobody);
      if (result.status == Status::failed) return result.notes.back().text;
    } catch (const Error& error) {
      if (error.status() != Exit::bad_input) return error.what();
    }
  }
}

int take_part(Shard place, const std::function<int(Executor&)>& lead) {
  const std::unique_ptr<Group> group = join_mpi_job(place.ranks);
  for (const auto& [rank, count] : kVariables) unsetenv(count);  // what this process starts is no rank
  if (!group->leads()) {
    const auto failure = follow(*group);
    if (!failure) return 0;
    group->set_timeout(INFINITY);
    sleep(kGraceSeconds);
    complain(fmt::format("rank {} failed: {}", place.rank, *failure));
    _exit(static_cast<int>(Exit::failed));
  }
  Leader leader(*group);
  const int status = lead(leader);
  if (leader.broken) _exit(status);  // the launcher ends the others
  group->set_timeout(INFINITY);
  group->gather("");
  return status;
}

}  // namespace

std::optional<Shard> launched_as() {
  const auto number = [](const char* name) {
    const char* text = std::getenv(name);
    return parse_integer(text != nullptr ? text : "");
  };
  for (const auto& [rank, count] : kVariables) {
    if (number(rank) && number(count))
      return number(count) > 1 ? std::optional(Shard{*number(rank), *number(count)}) : std::nullopt;
  }
  return std::nullopt;
}

int join_launched_job(Shard place, const std::function<int(Executor&)>& lead) {
  try {
    // The launcher would not say which rank had died, so a parent stays behind to.
    const std::optional<Ending> ending = continue_in_child();
    if (!ending) return take_part(place, lead);
    if (ending->signal == 0) return ending->status;
    complain(fmt::format("rank {} {}, which ends the job", place.rank, to_string(*ending)));
    return static_cast<int>(Exit::failed);
  } catch (const Error& error) {
    if (place.rank == 0) {
      complain(error.what());
    } else {
      sleep(1);  // for rank 0 to say it
    }
    return static_cast<int>(error.status());
  }
}

}  // namespace bench
