#pragma once

#include "bench/data/data.h"
#include "bench/models/network.h"
#include "bench/models/watch.h"

namespace bench {

struct NetworkProbe {
  LayerSurvey survey;
  int64_t least_batch = 1;  // on one rank
};

/// Tries the network as the run will use it, on as few samples as it takes, and leaves out of `data` each
/// last batch that it cannot take. Throws Error if it cannot take the others.
NetworkProbe probe_network(Network& network, Data& data, const Spec& spec, std::vector<Note>& notes);

}  // namespace bench
