#include <fmt/format.h>

#include "backends/backends.h"
#include "backends/cuda/cuda.h"
#include "base/activity.h"
#include "base/host/host.h"
#include "base/interrupt.h"
#include "bench/base/clock.h"
#include "bench/device/device.h"
#include "bench/models/catalogue.h"
#include "measure/ceilings.h"
#include "measure/failure_note.h"
#include "measure/summary.h"
#include "measure/verify/verify.h"
#include "ops/device/failure.h"
#include "results/json.h"
#include "worker.h"
#include "workers.h"
#include "workloads/health/loads/disk.h"

namespace bench {
namespace {

constexpr double kHungSeconds = 300;  // for what takes a few

template <class Work>
auto on_device(const DeviceId& id, const Work& work) {
  try {
    return work(*open_device(id));
  } catch (const c10::Error& error) {
    throw Error(Exit::failed, "{} failed: {}", id, failure_text(error));
  }
}

GpuList list_gpus_in_a_worker() {
  announce("looking for GPUs");
  GpuList found;
  const auto failure = call_workers(
      "list_gpus", {}, [&](const std::string&, std::string_view body) { found = from_json<GpuList>(body); },
      kHungSeconds);
  throw_if_interrupted();
  return failure
             ? GpuList{.problem = "the search for GPUs " + to_string(*failure->ending), .driver = "not known"}
             : found;
}

Note note_for(const WorkerFailure& failure, const Spec& spec) {
  if (failure.ending && interrupts() > 1) return {"failed", "a second interrupt ended it"};
  if (failure.ending) return failure_note(*failure.ending, failure.rank, spec);
  const Note& note = failure.note;
  return {note.code,
          note.code == "rank_lost" ? note.text : fmt::format("rank {} failed: {}", failure.rank, note.text)};
}

}  // namespace

Result WorkerExecutor::run(const Request& request, Observer& observer) {
  announce("starting");
  Request launched = request;
  launched.launched_s = steady_s();
  Result result{.spec = request.spec, .notes = request.notes};
  bool measured = false;
  const auto failure = call_workers("run", launched, [&](const std::string& kind, std::string_view body) {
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
    const Paths& paths = request.paths;
    for (const io::Path& path : {io::Path(paths.save), io::identity(paths.save)}) {
      if (!paths.save.empty()) io::remove_draft(path, paths.save);
    }
    const bool owed = request.list_operators || !(paths.save + paths.trace + paths.pictures).empty();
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

int64_t WorkerExecutor::available_bytes() const { return io::available_bytes(); }

GpuList WorkerExecutor::list_gpus() {
  GpuList found = cuda_linked() ? list_gpus_in_a_worker() : bench::list_gpus();
  found.present = io::has_nvidia_gpu();
  if (found.gpus.empty() && !found.present && io::has_amd_gpu())
    found.problem = "AMD GPUs are not supported, only NVIDIA's";
  return found;
}

AllReduce WorkerExecutor::all_reduce(const std::vector<DeviceId>& devices) {
  const Request request{.spec = {.ranks = std::ssize(devices)}, .rank_devices = devices};
  AllReduce measured;
  const auto failure = call_workers(
      "all_reduce", request,
      [&](const std::string&, std::string_view body) { measured = from_json<AllReduce>(body); },
      kHungSeconds);  // ranks that all wait for NCCL do not miss each other
  throw_if_interrupted();
  if (failure)
    throw Error(failure->ending ? fmt::format("rank {} {}", failure->rank, to_string(*failure->ending))
                                : failure->note.text,
                Exit::failed);
  return measured;
}

Disk WorkerExecutor::test_disk(const DiskTask& task) { return bench::test_disk(task); }

Verification WorkerExecutor::verify(const Spec& spec, const Paths& paths) {
  announce(fmt::format("checking {} {} {}", spec.model, spec.engine, spec.precision));
  return on_device(spec.device, [&](Device& device) {
    return bench::verify(find_model(spec.model), spec, device, paths);
  });
}

Ceilings WorkerExecutor::ceilings(const DeviceId& device, int64_t threads,
                                  const std::vector<Precision>& precisions) {
  announce(fmt::format("measuring {}", device));
  return on_device(device, [&](Device& opened) { return measure_ceilings(opened, threads, precisions); });
}

}  // namespace bench
