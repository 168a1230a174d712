#pragma once

#include "bench/core/shard.h"

namespace bench {

/// torchrun knows nothing of MPI, but has a store that all its ranks reach. This starts a thread that answers
/// this process's MPICH from that store, as a launcher of its own would. Throws Error if the store cannot be
/// reached.
void serve_pmi_from_torchrun(Shard place);

}  // namespace bench
