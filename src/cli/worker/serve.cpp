// A worker's side.
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <fstream>

#include "backends/backends.h"
#include "backends/cuda/cuda.h"
#include "backends/ranks/launch.h"
#include "backends/ranks/ranks.h"
#include "base/activity.h"
#include "bench/base/text.h"
#include "bench/device/device.h"
#include "measure/all_reduce.h"
#include "ops/device/failure.h"
#include "results/json.h"
#include "worker.h"
#include "workers.h"

namespace bench {
namespace {

class Sender : public Observer {
  void started(const Result& header) override { send_to_parent("started", to_json(header)); }
  void progress(const Progress& progress) override { send_to_parent("progress", to_json(progress)); }
  void epoch_ended(const Epoch& epoch) override { send_to_parent("epoch", to_json(epoch)); }
  void logged(const StepLog& log) override { send_to_parent("log", to_json(log)); }
  void measured(const Result& result) override { send_to_parent("measured", to_json(result)); }
};

std::string line_from_parent() {
  std::string line;
  for (std::array<char, 4096> block{}; !line.ends_with('\n');) {
    const ssize_t count = read(kParentChannel, block.data(), block.size());
    if (count == 0 || (count < 0 && errno != EINTR)) _exit(1);
    line.append(block.data(), std::max<ssize_t>(count, 0));
  }
  return line;
}

void do_task(const std::string& task, const Request& request, Group& group) {
  if (task == "list_gpus") {
    send_to_parent("answer", to_json(bench::list_gpus()));
  } else if (task == "all_reduce") {
    group.set_timeout(request.timeout_s);
    const auto device = open_device(request.rank_devices.at(group.shard().rank));
    send_to_parent("answer", to_json(measure_all_reduce(*device, group)));
  } else {
    Sender sender;
    if (group.leads())
      activity_listener = [](const std::string& what) { send_to_parent("activity", printable(what)); };
    const Result result = run(request, group, sender);
    // The other ranks would wait for this one for ever.
    const bool ends_job = result.status == Status::failed && request.spec.ranks > 1;
    send_to_parent(ends_job ? "failure" : "answer",
                   ends_job ? to_json(result.notes.back()) : to_json(result));
  }
}

}  // namespace

void send_to_parent(const std::string& kind, const std::string& body) {
  const std::string line = kind + " " + body + "\n";
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t written = write(kParentChannel, rest.data(), rest.size());
    if (written < 0 && errno != EINTR) _exit(1);
    rest.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void serve(const std::vector<std::string>& arguments) {
  prctl(PR_SET_NAME, "bench-worker");
  std::ofstream("/proc/self/oom_score_adj") << 1000;  // when memory runs out, this is the process to take
  const auto refuse = [](const std::string& text, Exit status) {
    send_to_parent("error", to_json(Note{std::to_string(static_cast<int>(status)), text}));
  };
  auto group = std::make_unique<Group>();
  try {
    if (arguments.at(0) == kStressTask) {
      serve_stress(arguments.at(1));
      _exit(0);
    }
    const auto request = from_json<Request>(line_from_parent());
    if (request.spec.ranks > 1) {
      use_pmi_server(kSecondChannel, {parse_integer(arguments.at(1)).value(), request.spec.ranks});
      stay_on_this_machine();
      group = join_mpi_job(request.spec.ranks);
    }
    do_task(arguments.at(0), request, *group);
  } catch (const Error& error) {
    refuse(error.what(), error.status());
  } catch (const std::exception& error) {
    refuse(failure_text(error), Exit::failed);
  }
  // Another rank may still be reading this one's memory. The parent ends them all together.
  group->set_timeout(INFINITY);
  while (group->shard().ranks > 1) pause();
  _exit(0);  // LibTorch's and CUDA's destructors are slow and have nothing to save
}

}  // namespace bench
