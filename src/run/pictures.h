#pragma once

#include "bench/core/observer.h"
#include "bench/engine/engine.h"

namespace bench {

/// Writes what the network drew at the steps that the engine kept and at its last, and what it should draw.
void write_pictures(Engine& engine, const Data& data, const Request& request, Result& result);

}  // namespace bench
