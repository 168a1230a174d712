#include "warnings.h"

#include <cmath>
#include <map>

#include "base/stats/summary.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "summary.h"

namespace bench {
namespace {

/// How much longer the typical full-sized step took in the last third than in the first. None for a short
/// run.
std::optional<double> drift_of(const Result& result) {
  const std::vector<double> steps_ms = whole_steps_ms(result);
  const size_t third = steps_ms.size() / 3;
  if (third < 10) return std::nullopt;
  return stats::median(std::span(steps_ms).last(third)) / stats::median(std::span(steps_ms).first(third)) - 1;
}

}  // namespace

std::vector<Note> host_warnings(const Machine& machine, int64_t threads, const io::CpuUsage& usage,
                                double wall_s) {
  std::vector<Note> notes;

  if (machine.build_type != "Release" && machine.build_type != "RelWithDebInfo")
    add_warning(notes, "debug_build", "this is a {} build, which is slow; build as Release",
                machine.build_type);
  if (threads > machine.cores) {
    add_warning(notes, "oversubscribed", "{} threads share {}; lower --threads or --ranks", threads,
                counted(machine.cores, "core"));
  }
  // The kernel counts in hundredths of a second a core, so a little is always in doubt.
  const double others_s = usage.busy_s - usage.own_s;
  if (others_s > static_cast<double>(usage.cores) * (0.1 * wall_s + 0.02)) {
    add_warning(notes, "other_load",
                "other work took {:.1f} of the {}; stop it, or use 'bench ab' to compare", others_s / wall_s,
                counted(usage.cores, "core"));
  }
  if (usage.throttled_s > 0.01 * wall_s) {
    add_warning(notes, "throttled",
                "the CPU quota held the work up for {:.2f} s; lower --threads or raise the quota",
                usage.throttled_s);
  }
  return notes;
}

void note_kernels(Result& result) {
  const auto any_trial = [&](const std::string& name, bool KernelTrial::* quality) {
    return std::ranges::any_of(
        result.kernels, [&](const KernelTrial& trial) { return trial.*quality && trial.name == name; });
  };
  std::map<std::string, std::vector<std::string>> by_reason;
  std::vector<std::string> unraced;
  for (const KernelTrial& trial : result.kernels) {
    if (trial.used && trial.reason) add_once(unraced, trial.name);
    if (trial.used) continue;
    if (trial.faulty) {
      add_warning(
          result.notes, "kernel_fault",
          "bench's {} kernel was left out and LibTorch's used, so the run is right but may be slower: {}; "
          "'bench verify' checks this machine",
          trial.name, trial.reason.value_or(""));
    } else if (!any_trial(trial.name, &KernelTrial::faulty)) {
      const bool in_part = any_trial(trial.name, &KernelTrial::used);
      add_once(by_reason[trial.reason.value_or("")], trial.name + (in_part ? " at some shapes" : ""));
    }
  }
  for (const auto& [reason, names] : by_reason)
    add_note(result.notes, "kernel_left_out", "left out {}: {}", join(names, ", "), reason);
  if (!unraced.empty()) {
    add_note(result.notes, "kernel_not_raced",
             "memory was short, so {} ran without a race, after a check on small inputs only",
             listed(unraced));
  }
}

void warn_of_noise(Result& result, const io::CpuUsage& usage, double wall_s, int64_t sharers,
                   std::optional<int64_t> enough_steps) {
  const Summary& summary = result.summary;
  const bool timed = result.finished() && summary.train_s && !result.has_note(kPaused);
  for (const Note& note :
       host_warnings(result.machine, result.spec.threads * sharers, timed ? usage : io::CpuUsage(), wall_s))
    result.notes.push_back(note);
  if (!timed) return;

  // A few long steps cover as much of the machine's moods as many short ones.
  if (enough_steps ? summary.steps < *enough_steps
                   : summary.steps < (*summary.train_s < 2 ? 10 : 3) || *summary.train_s < 0.05) {
    add_warning(result.notes, "few_steps",
                "{} in {:.2f} s {} too few to trust; run for longer, as with --time 5",
                counted(summary.steps, "step"), *summary.train_s, summary.steps == 1 ? "is" : "are");
  }
  if (const int64_t batches = std::ssize(result.latency_ms); batches > 0 && batches < 100) {
    add_note(result.notes, "few_latencies", "with {}, p99 is little more than the slowest; raise --time",
             counted(batches, "batch", "batches"));
  }
  if (const auto drift = drift_of(result); drift && std::abs(std::log1p(*drift)) > std::log(1.15)) {
    add_warning(result.notes, "drift",
                "steps took {:.0f}% {} in the last third of the run than in the first; {}",
                100 * std::abs(*drift), *drift > 0 ? "longer" : "less",
                *drift > 0 ? "check cooling and other load" : "raise --warmup, or check for other load");
  }
}

}  // namespace bench
