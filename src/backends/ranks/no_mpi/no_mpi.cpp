#include "backends/ranks/ranks.h"
#include "bench/device/group.h"

namespace bench {

std::optional<std::string> mpi_version() { return std::nullopt; }

std::string mpi_problem() {
  return "this bench was built without MPI; install MPICH and build again, as scripts/run does";
}

std::unique_ptr<Group> join_mpi_job(int64_t /*ranks*/, Mpi /*mpi*/) { throw Error(mpi_problem()); }

}  // namespace bench
