#pragma once

#include "bench/core/hardware.h"

namespace bench {

class Device;
class Group;

/// The best rates that the device reaches in a few seconds, with `threads` on the host.
Ceilings measure_ceilings(Device& device, int64_t threads, const std::vector<std::string>& precisions);

/// Every rank of the group calls it.
AllReduce measure_all_reduce(Device& device, Group& group);

/// Ceilings are kept in the cache, for the machine, libraries and thread count that they were measured with.
void save_ceilings(const Ceilings& ceilings);
std::optional<Ceilings> saved_ceilings(const Machine& machine, int64_t threads);

}  // namespace bench
