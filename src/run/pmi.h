#pragma once

#include <map>
#include <string>
#include <vector>

namespace bench {

/// What mpirun does for ranks as they start: a table of keys, and a barrier, in version 1 of the Process
/// Management Interface that MPICH and its relatives speak. With it bench is the parent of its local ranks,
/// so it knows at once which of them has died, leaves none behind, and opens no port, as mpirun would.
class PmiServer {
 public:
  struct Reply {
    int64_t rank;
    std::string line;
  };

  explicit PmiServer(int64_t ranks);
  std::vector<Reply> answer(int64_t rank, const std::string& request);

 private:
  int64_t ranks_;
  std::string name_;  // MPICH names its shared memory after this, so no two jobs may have the same
  int64_t at_barrier_ = 0;
  std::map<std::string, std::string> table_;
};

/// Tells this process's MPI to ask on `descriptor`, and it and NCCL to stay on this machine.
void prepare_local_rank(int descriptor, int64_t rank, int64_t ranks);

}  // namespace bench
