// Under mpirun or srun every rank is a whole `bench`. Rank 0 reads the flags, prints and saves; the others
// run what it sends them.
#pragma once

#include <functional>

#include "bench/core/shard.h"
#include "bench/run/worker.h"

namespace bench {

/// This process's place in a job of several ranks, if a launcher started it as one.
std::optional<Shard> launched_as();

/// Takes part in that job, and returns this rank's exit status. Rank 0 calls `lead`.
int join_launched_job(Shard place, const std::function<int(Executor&)>& lead);

}  // namespace bench
