#pragma once

#include "base/process/process.h"
#include "bench/results/result.h"

namespace bench {

/// Why a run failed, with the remedy.
Note failure_note(const std::exception& error, const Spec& spec);

/// The same for a rank whose process ended without an answer.
Note failure_note(const Ending& ending, int64_t rank, const Spec& spec);

/// For what comes after the measuring: a failure of `extra` costs only `what`, and is noted under `code`.
void attempt(Result& result, const char* code, const char* what, const std::function<void()>& extra);

}  // namespace bench
