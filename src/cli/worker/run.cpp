#include "backends/backends.h"
#include "base/host/host.h"
#include "bench/device/device.h"
#include "bench/workloads/workload.h"
#include "measure/failure_note.h"
#include "measure/summary.h"
#include "worker.h"

namespace bench {
namespace {

/// With a null `device`, opens the one that is this rank's.
void run_rank(const Request& request, Device* device, Group& group, Observer& observer, Result& result) {
  const std::vector<std::string> keys = group.gather(io::affinity_key());
  std::vector<size_t> sharers;
  for (size_t rank = 0; rank < keys.size(); ++rank) {
    if (keys[rank] == keys[group.shard().rank]) sharers.push_back(rank);
  }
  if (request.share_cores) {
    const io::ThreadCount count = io::default_threads(std::ssize(sharers));
    result.spec.threads = count.threads;
    result.threads_from = count.source;
  }
  const std::vector<DeviceId>& devices = request.rank_devices;
  // A launcher may show each rank only its own GPU.
  const DeviceId id = devices.empty() ? request.spec.device : devices[group.local().rank % devices.size()];
  const std::unique_ptr<Device> opened = device == nullptr ? open_device(id) : nullptr;
  if (opened) device = opened.get();
  configure_process(result.spec);
  result.machine = describe_machine(*device);
  workload_of(request.spec)->run({request, *device, group, observer, result, to_string(id), sharers});
}

}  // namespace

Result run(const Request& request, Group& group, Observer& observer, Device* device) {
  Result result{.spec = request.spec, .notes = request.notes, .threads_from = request.threads_from};
  try {
    run_rank(request, device, group, observer, result);
  } catch (const std::exception& error) {
    const bool lost = dynamic_cast<const RankLost*>(&error) != nullptr;
    if (dynamic_cast<const Error*>(&error) != nullptr && !lost && result.epochs.empty()) throw;
    result.status = Status::failed;
    result.notes.push_back(failure_note(error, result.spec));
    if (result.summary.steps == 0) summarise(result);
  }
  return result;
}

}  // namespace bench
