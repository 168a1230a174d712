// The most that a GPU can do. A measurement beyond that shows that the timing is wrong.
#pragma once

#include "bench/results/hardware.h"

namespace bench::published {

/// The GPU's rating, with room for clocks above the nominal one. For one that is not listed, several times
/// the best rating.
double most_flops_per_s(const std::string& gpu, Precision precision);
/// Read plus written.
double most_bytes_per_s(const std::string& gpu);
/// From the host. The driver's account of a PCIe link is no limit in a virtual machine.
double most_host_bytes_per_s(const std::string& gpu);

/// Of all the run's ranks, if an algorithm must do `least_share` of the FLOPs that are counted. None on a
/// CPU.
Reading most_samples_per_s(const Result& run, double least_share);

/// Gives the run the warning kExceedsPeak if it was faster than its `most_samples_per_s`.
void warn_if_above_peak(Result& run);

/// Whether all of its rates are.
bool is_possible(const Ceilings& ceilings);

}  // namespace bench::published
