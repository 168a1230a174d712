#pragma once

#include <stdexcept>

#include "bench/results/check.h"
#include "bench/results/observer.h"
#include "bench/results/request.h"
#include "results/health.h"

namespace bench {

/// Runs cases. The command line's tests put a fake in its place.
class Executor {
 public:
  virtual ~Executor() = default;
  virtual Result run(const Request& request, Observer& observer) = 0;
  virtual GpuList list_gpus() = 0;
  /// With a rank on each of the devices.
  virtual AllReduce all_reduce(const std::vector<DeviceId>& devices) = 0;
  /// All at once, with an answer for each.
  virtual std::vector<Stress> stress(const std::vector<StressTask>& tasks) = 0;
  virtual Disk test_disk(const DiskTask& task) = 0;
  /// Of the job that a launcher started. Each machine's ranks take the devices in turn.
  virtual JobSurvey survey_job(const std::vector<DeviceId>& /*devices*/) {
    throw std::logic_error("no launcher started this");
  }
  /// The size of the job, if a launcher started this process. It may then kill it at any moment.
  virtual std::optional<int64_t> launched_ranks() const { return std::nullopt; }
  /// Of this machine's memory.
  virtual int64_t available_bytes() const { return INT64_MAX; }
  virtual Verification verify(const Spec& spec, const Paths& paths) = 0;
  virtual Ceilings ceilings(const DeviceId& device, int64_t threads,
                            const std::vector<Precision>& precisions) = 0;
};

}  // namespace bench
