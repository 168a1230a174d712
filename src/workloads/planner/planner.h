#pragma once

#include "rental.h"

namespace bench {

/// Its memory, and with a known speed its time and cost for the report's tokens and price. A Spec with
/// kLargestBatch gets the largest batch that fits.
Plan plan_for(Spec spec, const Rental& rental, const PlanReport& report);

}  // namespace bench
