// Joining a job of several ranks. A build without MPI links no_mpi in place of mpi.
#pragma once

#include "bench/device/group.h"

namespace bench {

std::optional<std::string> mpi_version();
/// Why ranks cannot be used; empty if they can.
std::string mpi_problem();
/// The two have different binary interfaces, and each joins only its own launchers' jobs. MPICH is the one
/// that bench was built with, and Open MPI the machine's.
enum class Mpi { mpich, open_mpi };
/// The MPI job that this process belongs to, once in its life. Throws Error unless it has `ranks` ranks.
std::unique_ptr<Group> join_mpi_job(int64_t ranks, Mpi mpi = Mpi::mpich);

}  // namespace bench
