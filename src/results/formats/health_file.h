#pragma once

#include "bench/base/files.h"
#include "results/health.h"

namespace bench::report {

/// Whether this is the content of a file from `bench health`, or its start.
bool is_health_report(const std::string& text);
/// Throws Error as ResultFile does.
HealthReport health_from_text(const std::string& text, const io::Path& path);

}  // namespace bench::report
