// MPI's libraries take 0.4 s to load and install signal handlers, so they are behind a module that only ranks
// open.
#include <dlfcn.h>
#include <fmt/format.h>
#include <mpi.h>

#include <cstdlib>

#include "bench/device/group.h"

namespace bench {

std::optional<std::string> mpi_version() {
#ifdef MPICH_VERSION
  return "MPICH " MPICH_VERSION;
#else
  return fmt::format("standard {}.{}", MPI_VERSION, MPI_SUBVERSION);
#endif
}

std::string mpi_problem() { return ""; }

std::unique_ptr<Group> join_mpi_job(int64_t ranks) {
  // Signals are bench's to handle, and a crash is reported in one line.
  setenv("UCX_ERROR_SIGNALS", "", /*overwrite=*/0);
  setenv("UCX_DEBUG_SIGNO", "0", /*overwrite=*/0);
  void* module = dlopen("libbench_mpi_module.so", RTLD_NOW | RTLD_GLOBAL);
  if (module == nullptr)
    throw Error(fmt::format("cannot load MPI: {}; build or install bench again", dlerror()));
  std::unique_ptr<Group> group(reinterpret_cast<Group* (*)()>(dlsym(module, "bench_new_mpi_group"))());
  if (group->shard().ranks == ranks) return group;
  throw Error(
      fmt::format("{} ranks were started, but this build's MPI sees a job of {}; start bench with the mpirun "
                  "of the MPI that it was "
                  "built with, or with 'srun --mpi=pmi2'",
                  ranks, group->shard().ranks));
}

}  // namespace bench
