#pragma once

#include "results/health.h"

namespace bench::report {

/// "passed", "doubtful", "failed" or "could not be read".
std::string outcome_text(Outcome outcome);

/// The figure, what was expected, and what to do.
std::string finding_text(const HealthCheck& check);

/// One sentence.
std::string health_verdict(const HealthReport& report);

/// A line a check, under each device's name, and then the verdict.
std::string health_text(const HealthReport& report);

}  // namespace bench::report
