// Is this machine sound? docs/choosing.md gives each check's limits.
#pragma once

#include "results/health.h"
#include "workloads/sweep/placement.h"

namespace bench::health {

struct Plan {
  std::vector<StressTask> tasks;
  std::vector<HealthCheck> checks;  // of GPUs that are missing or do not run
};

/// Of --time. Throws Error.
double seconds_in(const Flag& time);

/// `device` is --device. Throws Error for a GPU that is named and is not there.
Plan plan(const Flag& device, double seconds, const Host& host);

/// Runs the plan, and judges what it finds.
HealthReport examine(const Plan& plan, Executor& executor);

/// Tests the disk, and adds its readings and checks.
void examine_disk(const DiskTask& task, Executor& executor, HealthReport& report);

/// Adds whether the suite ran, and whether the disk and the cores could feed what it measured.
void judge_suite(const std::vector<Result>& runs, HealthReport& report);

/// Under a launcher: the links between the machines, and their speeds. Each machine's ranks take the plan's
/// devices.
HealthReport examine_job(const Plan& plan, Executor& executor);

}  // namespace bench::health
