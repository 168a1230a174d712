// Health checks in the words of someone who did not run them.
#pragma once

#include <array>

#include "results/health.h"

namespace bench::report {

inline constexpr std::array kHealthAreas = {"compute", "memory", "speed", "sharing", "links", "disk"};

/// Which of those a check is about.
std::string area_of(const std::string& check);
/// "memory errors", "memory errors and throttling" or "memory errors and 3 more", for the checks so named.
std::string troubles_text(const std::vector<std::string>& checks, size_t most);
/// "passed", "FAILED: memory errors" and so on, for all the checks of one machine.
std::string health_cell(const std::vector<const HealthReport*>& reports);

}  // namespace bench::report
