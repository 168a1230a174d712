// Times a folder's disk with files that have no name, so that nothing is left of them however bench ends.
#pragma once

#include "results/health.h"

namespace bench {

/// Throws Error for a folder that is missing, read-only or too full to be tested.
void check_disk_folder(const std::string& folder);

/// It ends early on an interrupt or an error, with what it has read.
Disk test_disk(const DiskTask& task);

}  // namespace bench
