// Every rank of the group makes these calls.
#pragma once

#include "bench/results/hardware.h"

namespace bench {

class Device;
class Group;
class Reducer;

/// From one value up to 1 GiB on GPUs, or to a size that takes a quarter of a second. Throws Error if a sum
/// is wrong.
AllReduce measure_all_reduce(Device& device, Group& group);

/// The bus bandwidth at one large size.
double measure_bus_rate(Device& device, Group& group);
/// The same in a moment and in little memory, beside a network that has just trained.
double quick_bus_rate(Reducer& reducer, Device& device, Group& group);

}  // namespace bench
