#pragma once

#include "base/host/host.h"
#include "bench/results/result.h"

namespace bench {

/// The reasons to distrust anything that `threads` did on the host in those `wall_s`.
std::vector<Note> host_warnings(const Machine& machine, int64_t threads, const io::CpuUsage& usage,
                                double wall_s);

/// Adds a note for each reason to distrust the run's timings. `usage` covers the epochs, which took `wall_s`.
/// `sharers` is how many ranks have this one's cores. `enough_steps` is for a run that is short by design.
void warn_of_noise(Result& result, const io::CpuUsage& usage, double wall_s, int64_t sharers = 1,
                   std::optional<int64_t> enough_steps = std::nullopt);

/// Says whether the run's metric got from `chance` to `learned`, and marks one that should have as stalled.
void judge_learning(Result& result, double chance, double learned);

/// Of the GPU kernels that were left out: a warning for a faulty one, and a note for the rest.
void note_kernels(Result& result);

}  // namespace bench
