#include "bench/run/worker.h"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <fstream>

#include "bench/core/clock.h"
#include "bench/core/interrupt.h"
#include "bench/core/json.h"
#include "bench/core/text.h"
#include "bench/device/cuda.h"
#include "bench/device/device.h"
#include "bench/device/failure.h"
#include "bench/run/ceilings.h"
#include "bench/run/loop.h"
#include "bench/run/run.h"
#include "bench/run/verify.h"
#include "failure_note.h"
#include "pmi.h"
#include "team.h"

namespace bench {
namespace {

class Sender : public Observer {
  void started(const Result& header) override { send_to_parent("started", to_json(header)); }
  void progress(const Progress& progress) override { send_to_parent("progress", to_json(progress)); }
  void epoch_ended(const Epoch& epoch) override { send_to_parent("epoch", to_json(epoch)); }
  void logged(const StepLog& log) override { send_to_parent("log", to_json(log)); }
  void measured(const Result& result) override { send_to_parent("measured", to_json(result)); }
};

template <class Work>
auto on_device(const std::string& name, const Work& work) {
  try {
    return work(*open_device(name));
  } catch (const c10::Error& error) {
    throw Error(fmt::format("{} failed: {}", name, failure_text(error)), Exit::failed);
  }
}

Note note_for(const TeamFailure& failure, const Spec& spec) {
  if (failure.ending) return failure_note(*failure.ending, failure.rank, spec);
  const Note& note = failure.note;
  return {note.code,
          note.code == "rank_lost" ? note.text : fmt::format("rank {} failed: {}", failure.rank, note.text)};
}

void do_task(const std::string& task, const Request& request, Group& group) {
  if (task == "survey") {
    send_to_parent("answer", to_json(survey_gpus()));
  } else if (task == "all_reduce") {
    group.set_timeout(request.timeout_s);
    const auto device = open_device(request.rank_devices.at(group.shard().rank));
    send_to_parent("answer", to_json(measure_all_reduce(*device, group)));
  } else {
    Sender sender;
    const Result result = run(request, group, sender);
    // The other ranks would wait for this one for ever.
    const bool ends_job = result.status == Status::failed && request.spec.ranks > 1;
    send_to_parent(ends_job ? "failure" : "answer",
                   ends_job ? to_json(result.notes.back()) : to_json(result));
  }
}

}  // namespace

Result WorkerExecutor::run(const Request& request, Observer& observer) {
  Request launched = request;
  launched.launched_s = steady_s();
  Result result{.spec = request.spec, .notes = request.notes};
  bool measured = false;
  const auto failure = call_team("run", launched, [&](const std::string& kind, std::string_view body) {
    if (kind == "progress") {
      observer.progress(from_json<Progress>(body));
    } else if (kind == "log") {
      observer.logged(from_json<StepLog>(body));
    } else if (kind == "epoch") {
      observer.epoch_ended(result.epochs.emplace_back(from_json<Epoch>(body)));
    } else {
      result = from_json<Result>(body);
      if (kind == "started") observer.started(result);
      measured = measured || kind == "measured";
    }
  });
  if (!failure) return result;
  if (measured) {
    const Places& places = request.places;
    const bool owed = request.list_operators || !(places.save + places.trace + places.pictures).empty();
    result.notes.push_back(
        {owed ? kOutputFailed : "no_verdict",
         fmt::format("the figures stand, but {} may be missing: {}", owed ? "other outputs" : "the verdict",
                     note_for(*failure, result.spec).text)});
    return result;
  }

  if (result.summary.steps == 0) summarise(result);
  result.status = interrupts() > 0 ? Status::interrupted : Status::failed;
  if (result.status == Status::failed) result.notes.push_back(note_for(*failure, result.spec));
  return result;
}

GpuSurvey WorkerExecutor::survey() {
  if (!cuda_linked()) return survey_gpus();
  GpuSurvey survey;
  const auto failure = call_team(
      "survey", {}, [&](const std::string&, std::string_view body) { survey = from_json<GpuSurvey>(body); });
  if (interrupts() > 0) throw Error("interrupted", Exit::interrupted);
  return failure ? GpuSurvey{.problem = "the search for GPUs " + to_string(*failure->ending)} : survey;
}

AllReduce WorkerExecutor::all_reduce(const std::vector<std::string>& devices) {
  const Request request{.spec = {.ranks = std::ssize(devices)}, .rank_devices = devices};
  AllReduce measured;
  const auto failure = call_team("all_reduce", request, [&](const std::string&, std::string_view body) {
    measured = from_json<AllReduce>(body);
  });
  if (interrupts() > 0) throw Error("interrupted", Exit::interrupted);
  if (failure)
    throw Error(failure->ending ? fmt::format("rank {} {}", failure->rank, to_string(*failure->ending))
                                : failure->note.text,
                Exit::failed);
  return measured;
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
  const auto refuse = [](const std::string& text, Exit status) {
    send_to_parent("error", to_json(Note{std::to_string(static_cast<int>(status)), text}));
  };
  auto group = std::make_unique<Group>();
  try {
    const auto request = from_json<Request>(arguments.at(1));
    if (request.spec.ranks > 1) {
      use_pmi_server(kSecondChannel, {parse_integer(arguments.at(2)).value(), request.spec.ranks});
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
