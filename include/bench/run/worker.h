// Every case runs in a fresh copy of this executable, a worker. Whatever kills a worker, its parent is left
// to say so and to save what was measured.
#pragma once

#include <string>
#include <vector>

#include "bench/core/hardware.h"
#include "bench/core/observer.h"

namespace bench {

/// Runs cases. The command line's tests put a fake in its place.
class Executor {
 public:
  virtual ~Executor() = default;
  virtual Result run(const Request& request, Observer& observer) = 0;
  virtual GpuSurvey survey() = 0;
  /// With a rank on each of the devices.
  virtual AllReduce all_reduce(const std::vector<std::string>& devices) = 0;
  /// The size of the job, if a launcher started this process. It may then kill it at any moment.
  virtual std::optional<int64_t> launched_ranks() const { return std::nullopt; }
  virtual Verification verify(const Spec& spec) = 0;
  virtual Ceilings ceilings(const std::string& device, int64_t threads,
                            const std::vector<std::string>& precisions) = 0;
};

class WorkerExecutor : public Executor {
 public:
  Result run(const Request& request, Observer& observer) override;
  GpuSurvey survey() override;
  AllReduce all_reduce(const std::vector<std::string>& devices) override;
  // These two need no fresh process.
  Verification verify(const Spec& spec) override;
  Ceilings ceilings(const std::string& device, int64_t threads,
                    const std::vector<std::string>& precisions) override;
};

/// The first argument of a worker.
inline constexpr const char* kWorkerCommand = "--internal-worker";

/// A worker's main function, given the arguments after kWorkerCommand.
[[noreturn]] void serve(const std::vector<std::string>& arguments);

}  // namespace bench
