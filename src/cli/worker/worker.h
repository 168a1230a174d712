// Every case runs in a fresh copy of this executable, a worker. Whatever kills a worker, its parent is left
// to say so and to save what was measured.
#pragma once

#include "bench/device/group.h"
#include "workloads/sweep/executor.h"

namespace bench {

class WorkerExecutor : public Executor {
 public:
  Result run(const Request& request, Observer& observer) override;
  GpuList list_gpus() override;
  int64_t available_bytes() const override;
  AllReduce all_reduce(const std::vector<DeviceId>& devices) override;
  std::vector<Stress> stress(const std::vector<StressTask>& tasks) override;
  // These need no fresh process.
  Disk test_disk(const DiskTask& task) override;
  Verification verify(const Spec& spec, const Paths& paths) override;
  Ceilings ceilings(const DeviceId& device, int64_t threads,
                    const std::vector<Precision>& precisions) override;
};

/// The first argument of a worker.
inline constexpr const char* kWorkerCommand = "--internal-worker";

/// A worker's main function, given the arguments after kWorkerCommand.
[[noreturn]] void serve(const std::vector<std::string>& arguments);

class Device;

/// Runs this rank's part of a case in this process. Bad input throws Error, on every rank; any other failure
/// is a `failed` Result that keeps the epochs before it.
/// A `device` that the caller opened is used whatever the Spec names.
Result run(const Request& request, Group& group, Observer& observer, Device* device = nullptr);

}  // namespace bench
