#pragma once

#include <string>

#include "bench/core/version.h"

namespace bench::io {

struct DownloadLimits {
  size_t max_bytes = 0;
  long stall_s = 20;  // to connect, and for any stretch in which almost nothing arrives
};

/// The body at an http, https or file URL, with progress on stderr. Throws Error with the reason.
std::string download(const std::string& url, const DownloadLimits& limits);

/// Those that fetch and check files.
Libraries libraries();

}  // namespace bench::io
