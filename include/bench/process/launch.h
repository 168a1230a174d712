#pragma once

#include <optional>

#include "bench/core/shard.h"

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

}  // namespace bench
