#pragma once

#include <string>

#include "base/files/limits.h"
#include "bench/base/error.h"
#include "bench/base/files.h"
#include "results/version.h"

namespace bench::io {

struct DownloadLimits {
  size_t max_bytes = kMaxDatasetBytes;
  long stall_s = 20;   // to connect, and for any stretch in which almost nothing arrives
  double pause_s = 2;  // before the mirrors are tried again; it doubles each time
};

/// A download failed in a way that may pass: the connection broke or stalled, or the server was busy.
class TransientFailure : public Error {
 public:
  using Error::Error;
};

/// The file of certificates to trust; empty for libcurl's own.
std::string certificate_bundle();

/// Completes `file` with the body at an http, https or file URL, with progress on stderr. It starts over if
/// the server cannot go on from what the file holds. Throws Error with the reason, and leaves what has
/// arrived.
void download(const std::string& url, const Path& file, const DownloadLimits& limits);

/// Those that fetch and check files.
Libraries libraries();

}  // namespace bench::io
