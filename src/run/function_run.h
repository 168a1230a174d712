#pragma once

#include "bench/core/observer.h"
#include "bench/device/device.h"

namespace bench {

/// One cell of `bench function`: checks the Spec's method against CasADi at its batch size, then times it.
/// With a batch size of 0 it only loads the function and describes it.
void run_function(const Request& request, Device& device, Observer& observer, Result& result);

}  // namespace bench
