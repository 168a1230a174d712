#pragma once

#include "rental.h"

namespace bench {

/// Adds a plan for each of one model's Specs, for the report's tokens and price, and finds the cheapest. A
/// Spec with kLargestBatch gets the largest batch that fits.
void fill_in(PlanReport& report, const std::vector<Spec>& specs, const Rental& rental);

}  // namespace bench
