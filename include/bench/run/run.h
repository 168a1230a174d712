#pragma once

#include "bench/core/observer.h"
#include "bench/device/group.h"

namespace bench {

class Device;

/// Runs this rank's part of a case in this process. Bad input throws Error, on every rank; any other failure
/// is a `failed` Result that keeps the epochs before it.
Result run(const Request& request, Group& group, Observer& observer);

/// The same on a device that the caller opened, whatever the Spec names.
Result run(const Request& request, Device& device, Group& group, Observer& observer);

}  // namespace bench
