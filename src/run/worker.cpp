#include "bench/run/worker.h"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>

#include "bench/core/clock.h"
#include "bench/core/error.h"
#include "bench/core/interrupt.h"
#include "bench/core/json.h"
#include "bench/core/text.h"
#include "bench/device/cuda.h"
#include "bench/device/device.h"
#include "bench/run/ceilings.h"
#include "bench/run/loop.h"
#include "bench/run/process.h"
#include "bench/run/run.h"
#include "bench/run/verify.h"

// A worker sends its parent lines of the form "KIND JSON".

namespace bench {
namespace {

void send(const std::string& kind, const std::string& body) {
  const std::string line = kind + " " + body + "\n";
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t written = write(kParentPipe, rest.data(), rest.size());
    if (written < 0 && errno != EINTR) _exit(1);
    rest.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

class Sender : public Observer {
  void started(const Result& header) override { send("started", to_json(header)); }
  void progress(const Progress& progress) override { send("progress", to_json(progress)); }
  void epoch_ended(const Epoch& epoch) override { send("epoch", to_json(epoch)); }
};

using Receive = std::function<void(const std::string& kind, std::string_view body)>;

/// Throws the Error that the worker threw, if it did.
Ending call_worker(const std::string& task, const std::string& argument, const Receive& receive) {
  setenv("KINETO_LOG_LEVEL", "6", /*overwrite=*/0);  // or it reports each of its stages on stderr
  std::optional<std::string> error;
  const Ending ending = run_process(
      {"/proc/self/exe", kWorkerCommand, task, argument}, Listen::parent_pipe, [&](const std::string& line) {
        const std::string kind = line.substr(0, line.find(' '));
        const std::string_view body = std::string_view(line).substr(kind.size() + 1);
        if (kind == "error") {
          error = body;
        } else {
          receive(kind, body);
        }
      });
  if (error) throw Error(*error, static_cast<Exit>(ending.status));
  return ending;
}

template <class Work>
auto on_device(const std::string& name, const Work& work) {
  try {
    return work(*open_device(name));
  } catch (const c10::Error& error) {
    throw Error(fmt::format("{} failed: {}", name, failure_text(error)), Exit::failed);
  }
}

}  // namespace

Result WorkerExecutor::run(const Request& request, Observer& observer) {
  Request launched = request;
  launched.launched_s = steady_s();
  Result result{.spec = request.spec, .notes = request.notes};
  bool answered = false;
  const Ending ending =
      call_worker("run", to_json(launched), [&](const std::string& kind, std::string_view body) {
        if (kind == "progress") {
          observer.progress(from_json<Progress>(body));
        } else if (kind == "epoch") {
          observer.epoch_ended(result.epochs.emplace_back(from_json<Epoch>(body)));
        } else {
          result = from_json<Result>(body);
          answered = kind == "result";
          if (!answered) observer.started(result);
        }
      });
  if (answered) return result;

  summarise(result);
  result.status = interrupts() > 0 ? Status::interrupted : Status::failed;
  if (result.status == Status::failed) {
    result.notes.push_back(
        ending.signal == SIGKILL
            ? out_of_memory_note(result.spec, "was killed, most likely for running out of memory")
            : Note{"failed", "the run's process " + to_string(ending)});
  }
  return result;
}

GpuSurvey WorkerExecutor::survey() {
  if (!cuda_linked()) return survey_gpus();
  std::optional<GpuSurvey> survey;
  const Ending ending = call_worker(
      "survey", "", [&](const std::string&, std::string_view body) { survey = from_json<GpuSurvey>(body); });
  if (interrupts() > 0) throw Error("interrupted", Exit::interrupted);
  return survey.value_or(GpuSurvey{.problem = "the search for GPUs " + to_string(ending)});
}

Verification WorkerExecutor::verify(const Spec& spec) {
  return on_device(spec.device,
                   [&](Device& device) { return bench::verify(find_model(spec.model), spec, device); });
}

Ceilings WorkerExecutor::ceilings(const std::string& device, int64_t threads,
                                  const std::vector<std::string>& precisions) {
  return on_device(device, [&](Device& opened) { return measure_ceilings(opened, threads, precisions); });
}

void serve(const std::vector<std::string>& arguments) {
  prctl(PR_SET_NAME, "bench-worker");
  std::ofstream("/proc/self/oom_score_adj") << 1000;  // when memory runs out, this is the process to take
  Exit status = Exit::ok;
  try {
    if (arguments.at(0) == "survey") {
      send("survey", to_json(survey_gpus()));
    } else {
      Sender sender;
      send("result", to_json(run(from_json<Request>(arguments.at(1)), sender)));
    }
  } catch (const Error& error) {
    send("error", printable(error.what()));
    status = error.status();
  } catch (const std::exception& error) {
    send("error", printable(failure_text(error)));
    status = Exit::failed;
  }
  _exit(static_cast<int>(status));  // LibTorch's and CUDA's destructors are slow and have nothing to save
}

}  // namespace bench
