#pragma once

#include "bench/training/network.h"
#include "samples.h"

namespace bench::exported {

/// Shows the archive's tensors as its own, under their names in its state_dict.
std::shared_ptr<Network> make_network(Archive archive, Signature signature, Source source, const Spec& spec,
                                      std::vector<Note> notes);
/// From now on such a network has no dropout, and its other draws are the same on any device.
void make_repeatable(Network& network);

}  // namespace bench::exported
