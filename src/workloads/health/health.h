// Is this machine sound? docs/choosing.md gives each check's limits.
#pragma once

#include "results/health.h"
#include "workloads/sweep/placement.h"

namespace bench::health {

struct Plan {
  std::vector<StressTask> tasks;
  std::vector<HealthCheck> checks;  // of GPUs that are missing or do not run
};

/// `device` is --device. Throws Error for a GPU that is named and is not there.
Plan plan(const Flag& device, double seconds, const Host& host);

/// Runs the plan, and judges what it finds.
HealthReport examine(const Plan& plan, Executor& executor);

}  // namespace bench::health
