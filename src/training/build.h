#pragma once

#include "bench/device/group.h"
#include "bench/training/model.h"
#include "bench/training/network.h"

namespace bench {

/// The Spec's network with its first weights and its adapters. One that is built in place is on the `device`,
/// and any other on the CPU. Throws Error for weights that do not fit.
/// Where the Spec shards it among a `group`, such a network gets only this rank's part of its matrices. That
/// takes no call of the group's, which must outlive the network, as the Spec must.
std::shared_ptr<Network> build_network(const Model& model, const Spec& spec, const Paths& paths,
                                       const Data& data, torch::Device device = torch::kCPU,
                                       Group* group = nullptr);

}  // namespace bench
