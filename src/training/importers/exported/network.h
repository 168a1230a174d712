#pragma once

#include "bench/training/network.h"
#include "samples.h"

namespace bench::exported {

/// Shows the archive's tensors as its own, under their names in its state_dict.
std::shared_ptr<Network> make_network(Archive archive, Signature signature, Source source, const Spec& spec,
                                      std::vector<Note> notes);

}  // namespace bench::exported
