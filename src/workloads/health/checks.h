// From readings to checks.
#pragma once

#include <algorithm>

#include "results/health.h"
#include "results/text/wording.h"

namespace bench::health {

using report::bandwidth_text;
using report::flops_text;

using Checks = std::vector<HealthCheck>;

inline constexpr const char* kReplace = "do not train on it, and have it replaced";

/// The advice is dropped if it passed.
inline HealthCheck judged(const char* name, Outcome outcome, const std::string& figure,
                          const std::string& expected, const std::string& advice) {
  return {"", name, outcome, figure, expected, outcome == Outcome::passed ? "" : advice};
}

/// For a rate beyond what the hardware allows.
inline HealthCheck mistimed(const char* name, const std::string& limit) {
  return judged(name, Outcome::failed, "the rate exceeds the GPU's peak, so the timing is wrong",
                "at most " + limit, "trust none of its speeds; have its driver and its name checked");
}

/// For a figure of which more is better, as a share of what it might be.
inline Outcome outcome_of(double share, double doubtful_below, double failed_below = 0) {
  return share < failed_below     ? Outcome::failed
         : share < doubtful_below ? Outcome::doubtful
                                  : Outcome::passed;
}

/// Of a GPU or a core, among `all` that were under load with it. What it never got to is left out.
Checks load_checks(const DeviceStress& device, const std::vector<DeviceStress>& all, bool is_gpu);
Checks bandwidth_checks(const DeviceStress& gpu);
/// For a GPU that came to copying to its peer. What goes wrong there is the fault of neither alone.
HealthCheck peer_check(const DeviceStress& gpu, const std::optional<std::string>& failure,
                       const std::vector<DeviceStress>& all);
/// Fills in what the links are rated at, and takes out rates that are impossible.
HealthCheck all_reduce_check(AllReduce& sums, const std::vector<DeviceStress>& gpus);
/// Its NVLinks and its peer access, if it was checked with others.
Checks path_checks(const DeviceStress& gpu, const std::vector<DeviceStress>& all);
/// What the NVLinks between all of these GPUs carry, one way, for the one that has fewest. None unless they
/// join them all.
Reading nvlink_rate(const std::vector<DeviceStress>& gpus);
Checks disk_checks(const Disk& disk);
/// The disk must say what the GPUs want.
HealthCheck feed_check(const Disk& disk);
/// Of each machine of a job, and of the whole. Fills in what the network is rated at.
Checks job_checks(JobSurvey& job, bool on_gpus);
Checks driver_checks(const DeviceStress& gpu);
Checks host_checks(const HostStress& host);

HealthCheck bit_check(const char* name, const BitCheck& bits, const std::string& what);

}  // namespace bench::health
