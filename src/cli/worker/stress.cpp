// A worker for each task of `bench health`, so that a GPU that crashes or hangs costs only its own readings.
// A worker says which turn it waits for, with its readings so far, and goes on when it gets a line.
#include "workloads/health/loads/stress.h"

#include <unistd.h>

#include <deque>
#include <utility>

#include "backends/backends.h"
#include "base/activity.h"
#include "base/interrupt.h"
#include "bench/base/clock.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "bench/device/device.h"
#include "results/json.h"
#include "worker.h"
#include "workers.h"

namespace bench {
namespace {

constexpr double kPatienceSeconds = 120;  // for one part, beyond twice the time that was asked for

class StressWorker {
 public:
  explicit StressWorker(const StressTask& task)
      : process({"/proc/self/exe", kWorkerCommand, kStressTask, to_json(task)}, Listen::channels),
        limit_s_(2 * task.seconds + kPatienceSeconds) {}

  bool working() const { return !ended && !wanted; }

  void attend(double gap_s) {
    if (ended) return;
    process.pass_on_interrupts();
    const bool open = process.first.receive([&](const std::string& line) { hear(line); });
    if (ended) return;
    working_s_ = working() ? working_s_ + gap_s : 0;
    if (open && working_s_ < limit_s_) return;
    ended = true;
    if (open) {
      process.abandon();
      stress.failure = "it hung for " + duration_text(working_s_);
    } else if (interrupts() == 0) {
      stress.failure = "its process " + to_string(process.wait());
    }
  }

  void go_on() {
    wanted.reset();
    process.second.send("");
  }

  Child process;
  Stress stress;
  std::optional<Turn> wanted;
  bool ended = false;

 private:
  void hear(const std::string& line) {
    const std::string kind = line.substr(0, line.find(' '));
    const std::string_view body = std::string_view(line).substr(kind.size() + 1);
    if (kind == "error") {
      stress.failure = from_json<Note>(body).text;
    } else {
      stress = from_json<Stress>(body);
    }
    ended = kind == "error" || kind == "answer";
    if (!ended) wanted = kind == "alone" ? Turn::alone : Turn::together;
  }

  double limit_s_;
  double working_s_ = 0;
};

void announce_load(const std::vector<StressTask>& tasks) {
  announce(fmt::format("loading {} for {:g} s",
                       tasks[0].device.is_cpu() ? "the CPU" : counted(std::ssize(tasks), "GPU"),
                       tasks[0].seconds));
}

void give_turns(std::deque<StressWorker>& workers, const std::vector<StressTask>& tasks) {
  if (std::ranges::any_of(workers, &StressWorker::working) ||
      std::ranges::all_of(workers, &StressWorker::ended))
    return;
  const auto alone = std::ranges::find_if(
      workers, [](const StressWorker& worker) { return !worker.ended && worker.wanted == Turn::alone; });
  if (alone != workers.end()) {
    announce(fmt::format("timing the copies of {}", tasks[alone - workers.begin()].device));
    return alone->go_on();
  }
  announce_load(tasks);
  for (StressWorker& worker : workers) worker.go_on();
}

}  // namespace

std::vector<Stress> WorkerExecutor::stress(const std::vector<StressTask>& tasks) {
  announce_load(tasks);
  std::deque<StressWorker> workers;
  std::vector<const Channel*> channels;
  channels.reserve(tasks.size());
  for (const StressTask& task : tasks) channels.push_back(&workers.emplace_back(task).process.first);
  for (double before_s = steady_s(); !std::ranges::all_of(workers, &StressWorker::ended);) {
    await(channels);
    // A longer gap is this process having been suspended along with them.
    const double gap_s = std::min(steady_s() - std::exchange(before_s, steady_s()), 1.0);
    for (StressWorker& worker : workers) worker.attend(gap_s);
    give_turns(workers, tasks);
  }
  return mapped(workers, &StressWorker::stress);
}

void serve_stress(const std::string& task_json) {
  const auto task = from_json<StressTask>(task_json);
  if (task.device.is_cpu()) return send_to_parent("answer", to_json(stress_cores(task)));
  const AwaitTurn await_turn = [](Turn next, const Stress& so_far) {
    send_to_parent(next == Turn::alone ? "alone" : "together", to_json(so_far));
    for (char line_end = 0; read(kSecondChannel, &line_end, 1) < 0 && errno == EINTR;) {
    }
  };
  const torch::Device peer(to_string(task.peer.value_or(task.device)));
  const std::unique_ptr<Device> device = open_device(task.device);
  send_to_parent("answer", to_json(stress_gpu(*device, task.peer ? &peer : nullptr, task, await_turn)));
}

}  // namespace bench
