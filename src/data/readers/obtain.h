// Finding a public set's files on this machine, or downloading them.
#pragma once

#include "bench/results/request.h"
#include "download.h"
#include "results/published/datasets.h"

namespace bench::io {

enum class Fetch {
  never,
  if_missing,        // a damaged copy is an error, since the user may want to know
  if_missing_or_bad  // `bench data fetch`
};

struct DataFile {
  Path path;
  std::string content;  // unpacked and checked against its hash
};

/// One of the set's files, from the first place that has a sound copy or else from a mirror. Throws Error.
DataFile obtain_file(const Dataset& dataset, size_t index, const Paths& paths, Fetch fetch,
                     const DownloadLimits& limits = {});

}  // namespace bench::io
