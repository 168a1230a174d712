// Under a launcher every rank is a whole `bench`. Rank 0 reads the flags, prints and saves; the others run
// what it sends them.
#pragma once

#include <functional>

#include "backends/ranks/launch.h"
#include "bench/base/shard.h"
#include "worker.h"

namespace bench {

/// Takes part in that job, and returns this rank's exit status. Rank 0 calls `lead`. Where the job cannot be
/// joined every rank does, with an executor that refuses to run anything.
int join_launched_job(const Launch& launch, const std::function<int(Executor&)>& lead);

/// torchrun knows nothing of MPI, but has a store that all its ranks reach. This starts a thread that answers
/// this process's MPICH from that store, as a launcher of its own would. Throws Error if the store cannot be
/// reached.
void serve_pmi_from_torchrun(Shard place);

}  // namespace bench
