// Under a launcher every rank is a whole `bench`. Rank 0 reads the flags, prints and saves; the others run
// what it sends them.
#pragma once

#include <functional>

#include "bench/core/shard.h"
#include "bench/run/worker.h"

namespace bench {

enum class Launcher {
  pmi,  // MPICH's mpirun, and srun --mpi=pmi2
  open_mpi,
  torchrun,
  unsupported,
};

struct Launch {
  Launcher launcher;
  Shard place;
  bool speaks = place.rank == 0;  // of all the ranks, this one says what is wrong with the job
};

/// By the environment, if a launcher started this process as one of several ranks.
std::optional<Launch> launched_as();

/// Takes part in that job, and returns this rank's exit status. Rank 0 calls `lead`. Where the job cannot be
/// joined every rank does, with an executor that refuses to run anything.
int join_launched_job(const Launch& launch, const std::function<int(Executor&)>& lead);

}  // namespace bench
