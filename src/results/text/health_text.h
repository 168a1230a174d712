#pragma once

#include "bench/base/text.h"
#include "results/health.h"

namespace bench::report {

/// "passed", "doubtful", "failed" or "not read".
std::string outcome_text(Outcome outcome);

/// The figure, what was expected, and what to do.
std::string finding_text(const HealthCheck& check);

/// One sentence.
std::string health_verdict(const HealthReport& report);

/// A line a check, under each device's name, then how the GPUs are joined, and the verdict.
std::string health_text(const HealthReport& report, size_t columns = kAnyWidth);

}  // namespace bench::report
