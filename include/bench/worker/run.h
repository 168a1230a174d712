#pragma once

#include "bench/core/observer.h"
#include "bench/core/request.h"
#include "bench/device/group.h"

namespace bench {

class Device;

/// Runs this rank's part of a case in this process. Bad input throws Error, on every rank; any other failure
/// is a `failed` Result that keeps the epochs before it.
/// A `device` that the caller opened is used whatever the Spec names.
Result run(const Request& request, Group& group, Observer& observer, Device* device = nullptr);

}  // namespace bench
