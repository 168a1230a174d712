#pragma once

#include <exception>

#include "bench/core/observer.h"

namespace bench {

class Device;

/// Runs a case in this process. Bad input throws Error; any other failure is a `failed` Result that keeps the
/// epochs before it.
Result run(const Request& request, Observer& observer);

/// The same on a device that the caller opened, whatever the Spec names.
Result run(const Request& request, Device& device, Observer& observer);

/// One line, with no backtrace, for whatever LibTorch threw.
std::string failure_text(const std::exception& error);

Note out_of_memory_note(const Spec& spec, const std::string& how);

}  // namespace bench
