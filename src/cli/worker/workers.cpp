#include "workers.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <deque>
#include <utility>

#include "backends/ranks/pmi.h"
#include "base/activity.h"
#include "bench/base/clock.h"
#include "bench/base/error.h"
#include "bench/base/text.h"
#include "results/json.h"
#include "worker.h"

namespace bench {
namespace {

class Workers {
 public:
  Workers(const std::string& task, const Request& request, const Receive& receive)
      : receive_(receive), timeout_s_(request.timeout_s), pmi_(request.spec.ranks) {
    setenv("KINETO_LOG_LEVEL", "6", /*overwrite=*/0);  // or it reports each of its stages on stderr
    for (int64_t rank = 0; rank < request.spec.ranks; ++rank)
      workers_.emplace_back(
          std::vector<std::string>{"/proc/self/exe", kWorkerCommand, task, std::to_string(rank)});
    // Every user can read a process's arguments, and a mirror may have a password.
    for (Worker& worker : workers_) worker.process.first.send(to_json(request));
  }

  std::optional<WorkerFailure> wait(double limit_s) {
    double waited_s = 0;
    std::vector<const Channel*> channels;
    for (const Worker& worker : workers_)
      channels.insert(channels.end(), {&worker.process.first, &worker.process.second});
    for (double before_s = steady_s(); !failure_ && !std::ranges::all_of(workers_, &Worker::answered);) {
      await(channels);
      // A longer gap is this process having been suspended along with them.
      const double gap_s = std::min(steady_s() - std::exchange(before_s, steady_s()), 1.0);
      for (int64_t rank = 0; rank < std::ssize(workers_); ++rank) attend(rank, gap_s);
      waited_s += gap_s;
      if (waited_s < limit_s) continue;
      for (Worker& worker : workers_) worker.process.abandon();
      throw Error(Exit::failed, "the GPUs or ranks hung for {}; see nvidia-smi and dmesg",
                  duration_text(limit_s));
    }
    if (!failure_ && workers_.size() == 1) workers_[0].process.wait();  // a profiler may still be writing
    return failure_;
  }

 private:
  struct Worker {
    explicit Worker(const std::vector<std::string>& arguments) : process(arguments, Listen::channels) {}
    Child process;
    bool answered = false;
    double stopped_s = 0;
  };

  void attend(int64_t rank, double gap_s) {
    Worker& worker = workers_[rank];
    worker.process.pass_on_interrupts();
    worker.process.second.receive([&](const std::string& line) {
      for (const PmiServer::Reply& reply : pmi_.answer(rank, line))
        workers_[reply.rank].process.second.send(reply.line);
    });
    const bool open = worker.process.first.receive([&](const std::string& line) { hear(rank, line); });
    if (worker.answered) return;
    if (!open) {
      // Of ranks that end together, one that was killed is the cause, and MPI took the others down.
      const Ending ending = worker.process.wait();
      if (!failure_ || ending.signal == SIGKILL) failure_ = {rank, ending};
      return;
    }
    // Ranks notice this themselves, but not while they are starting.
    worker.stopped_s = workers_.size() > 1 && worker.process.is_stopped() ? worker.stopped_s + gap_s : 0;
    if (worker.stopped_s > timeout_s_ + 2 && !failure_) {
      failure_ = {
          rank,
          std::nullopt,
          {"rank_lost", fmt::format("rank {} was stopped for {:g} s, so the job was ended; see --timeout",
                                    rank, timeout_s_)}};
    }
  }

  void hear(int64_t rank, const std::string& line) {
    const std::string kind = line.substr(0, line.find(' '));
    const std::string_view body = std::string_view(line).substr(kind.size() + 1);
    if (kind == "activity") return announce(std::string(body));
    if (kind == "error") {
      const auto error = from_json<Note>(body);  // its code is the exit status
      throw Error(error.text, static_cast<Exit>(*parse_integer(error.code)));
    }
    if (kind == "failure") {
      if (!failure_) failure_ = {rank, std::nullopt, from_json<Note>(body)};
    } else if (rank == 0) {
      receive_(kind, body);
    }
    workers_[rank].answered = kind == "answer" || kind == "failure";
  }

  const Receive& receive_;
  double timeout_s_;
  LocalPmiServer pmi_;
  std::deque<Worker> workers_;
  std::optional<WorkerFailure> failure_;
};

}  // namespace

std::optional<WorkerFailure> call_workers(const std::string& task, const Request& request,
                                          const Receive& receive, double limit_s) {
  return Workers(task, request, receive).wait(limit_s);
}

}  // namespace bench
