#include <fmt/format.h>

#include <algorithm>

#include "measure/summary.h"
#include "results/json.h"
#include "run.h"

namespace bench {

void gather_ranks(Result& result, RankResult own, Group& group) {
  if (group.shard().ranks == 1) return;
  own.rank = group.shard().rank;
  own.hardware = result.machine.gpu.value_or(result.machine.cpu);
  own.peak_memory_bytes = result.summary.peak_memory_bytes;
  Summary& summary = result.summary;
  int64_t samples = 0;
  double samples_per_s = 0;
  for (const std::string& text : group.gather(to_json(Result{.status = result.status,
                                                             .ranks = {own},
                                                             .notes = result.notes,
                                                             .collectives = result.collectives}))) {
    const auto other = from_json<Result>(text);
    const RankResult& rank = result.ranks.emplace_back(other.ranks.at(0));
    samples += rank.samples;
    samples_per_s += rank.samples_per_s.value_or(0);
    if (result.finished() && !other.finished()) result.status = other.status;
    // A collective also waits for the last rank to reach it, which the rank that was busy least did least.
    for (size_t kind = 0; kind < std::min(result.collectives.size(), other.collectives.size()); ++kind) {
      const Traffic& theirs = other.collectives[kind];
      if (theirs.busy_s <= 0) continue;
      Reading& rate = result.collectives[kind].bus_bytes_per_s;
      rate = std::max(rate.value_or(0),
                      bus_bytes(theirs.collective, static_cast<double>(theirs.bytes), group.shard().ranks) /
                          theirs.busy_s);
    }
    for (const Note& note : other.notes) {
      if (result.has_note(note.code)) continue;
      result.notes.push_back({note.code, fmt::format("on rank {}, {}", rank.rank, note.text), note.doubtful});
    }
  }
  if (summary.steps == 0) return;
  // Ranks in step wait for the one that is busy longest, whatever its share of the samples.
  summary.slowest_rank = std::ranges::min(result.ranks, {}, [](const RankResult& rank) {
                           return rank.comm_s ? rank.comm_s : rank.samples_per_s;
                         }).rank;
  if (!result.spec.independent) return;
  summary.samples = samples;
  summary.samples_per_s = samples_per_s;
  result.notes.push_back(
      {"independent",
       "the throughput is the sum over ranks that each ran a model of their own; the epochs are rank 0's"});
}

}  // namespace bench
