#pragma once

#include "bench/core/result.h"
#include "bench/run/process.h"

namespace bench {

/// Why a run failed, with the remedy.
Note failure_note(const std::exception& error, const Spec& spec);

/// The same for a rank whose process ended without an answer.
Note failure_note(const Ending& ending, int64_t rank, const Spec& spec);

}  // namespace bench
