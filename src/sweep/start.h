// What a sweep does before its first run.
#pragma once

#include "bench/core/request.h"
#include "bench/sweep/result_writer.h"

namespace bench {

using RunKey = std::pair<std::string, int64_t>;  // case id and repeat

struct PlannedRun {
  const Request* request;
  RunKey key;
};

/// The inputs and outputs that the cases name, and the config file. Throws Error as FileUses does.
FileUses files_of(const std::vector<Request>& cases, const io::Path& config);
/// A worker would find a bad file too, but perhaps only after hours of other cases.
void check_data(const std::vector<Request>& cases);

/// Of the files with a part of this sweep, the one that got furthest. A whole one is from a time before that.
report::ResultFile resume(ResultWriter& writer, const std::vector<PlannedRun>& jobs);

}  // namespace bench
