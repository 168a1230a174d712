#pragma once

#include <optional>

#include "bench/base/shard.h"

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

/// Tells this process's MPICH to ask on `descriptor`.
void use_pmi_server(int descriptor, Shard place);

/// Has MPI and NCCL listen on this machine alone, unless the user's own variables say otherwise.
void stay_on_this_machine();

/// Has the launcher behind $PMI_FD kill every rank and exit with `status`. It needs to be asked: when a rank
/// merely exits, srun leaves the others running, and MPICH's mpirun kills only those on the same machine, if
/// it wins a race.
void abort_pmi_job(int status);

/// mpirun and srun hang up on a rank once one program of it has left the job.
bool pmi_server_hung_up();

}  // namespace bench
