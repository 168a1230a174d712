#pragma once

#include "bench/results/hardware.h"

namespace bench {

class Device;

/// The best rates that the device reaches in a few seconds, with `threads` on the host.
Ceilings measure_ceilings(Device& device, int64_t threads, const std::vector<Precision>& precisions);

void add_matrix_rate(Ceilings& ceilings, Device& device, Precision precision);

/// Ceilings are kept in the cache, for the machine, libraries and thread count that they were measured with.
/// Those that have a note or are impossible are not kept, and then this returns false.
bool save_ceilings(const Ceilings& ceilings);
std::optional<Ceilings> saved_ceilings(const Machine& machine, int64_t threads);

/// The saved ceilings for a run that has ended, each rank of which did at least `least_flops_per_s`. A matrix
/// rate that is clearly below that is measured again, or forgotten if the machine is busy; the run gets a
/// note.
std::optional<Ceilings> ceilings_after(Result& result, double least_flops_per_s, Device& device);

/// Fills in the achieved FLOP/s, and their share of the ceiling if one is known. `least_share` of the counted
/// FLOPs are done whatever the algorithm.
void rate_arithmetic(Result& result, const std::optional<Ceilings>& ceilings, double least_share = 1);

}  // namespace bench
