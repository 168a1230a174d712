#include "bottleneck.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "results/text/wording.h"

namespace bench {
namespace {

/// Waiting that takes this much of the time is worth curing first.
constexpr double kWaitingShare = 0.25;
/// Queuing overlaps the device's work, so it sets the pace only when it is about as long.
constexpr double kQueuingShare = 0.8;

/// What sends fewer bytes for each sample. Accumulating does not, where every batch gathers and scatters.
std::string fewer_bytes(const Result& result, const std::string& larger) {
  const Spec& spec = result.spec;
  std::vector<std::string> ways = {larger};
  if (!spec.shards()) {
    ways.push_back(fmt::format("--accumulate {}", 4 * spec.accumulate));
  } else {
    const bool regathers = spec.shard == ShardMode::full && !result.has_note("no_blocks");
    ways.push_back(fmt::format("--shard {} if that fits", regathers ? "optimizer" : "none"));
  }
  if (spec.exchange == WeightType::fp32) ways.emplace_back("--exchange bf16");
  ways.emplace_back("fewer --ranks");
  return one_of(ways);
}

/// The links are to blame if they need half of the wait to carry the bytes when nothing else runs. Otherwise
/// ranks wait for each other, and the slowest waits for none.
Verdict waiting_for_ranks(const Result& result, const std::string& larger, Reading idle_bus_bytes_per_s) {
  const Summary& summary = result.summary;
  const auto percent = [&](Reading part) { return 100 * part.value_or(0) / *summary.train_s; };
  Reading least_s = summary.comm_s;
  for (const RankResult& rank : result.ranks) least_s = std::min(least_s, rank.comm_s);
  if (summary.slowest_rank && least_s < *summary.comm_s / 2) {
    return {
        "communication",
        fmt::format("rank 0 waited {:.0f}% of the time and rank {} only {:.0f}%, so that rank is the limit",
                    percent(summary.comm_s), *summary.slowest_rank, percent(least_s)),
        fmt::format("an equal share of the batch for each rank, or 'bench health' on rank {}'s device",
                    *summary.slowest_rank)};
  }
  const std::string waited = fmt::format("every rank waited at least {:.0f}% of the time", percent(least_s));
  if (!(idle_bus_bytes_per_s > 0)) return {"communication", waited, larger + ", or fewer --ranks"};
  double carrying_s = 0;
  for (const Traffic& kind : result.collectives)
    carrying_s += bus_bytes(kind.collective, static_cast<double>(kind.bytes), result.spec.ranks) /
                  *idle_bus_bytes_per_s;
  const std::string need =
      fmt::format("{:.0f}% at their {}", percent(carrying_s), report::bandwidth_text(*idle_bus_bytes_per_s));
  if (carrying_s >= *least_s / 2)
    return {"communication", fmt::format("the links are the limit: {}, and they need {}", waited, need),
            fewer_bytes(result, larger)};
  return {"communication",
          fmt::format("{}, but the links need only {}: ranks arrive apart, or send little at a time", waited,
                      need),
          larger + ", or fewer --ranks"};
}

Verdict verdict_of(const Result& result, const HostCost& host, Reading idle_bus_bytes_per_s) {
  const Spec& spec = result.spec;
  const Summary& summary = result.summary;
  const bool eager = spec.engine == "eager";
  const auto percent = [&](Reading part) { return 100 * *part / *summary.train_s; };
  const std::string larger = fmt::format("--batch_size {}", 4 * spec.batch_size);

  if (waited_for_ranks(summary)) return waiting_for_ranks(result, larger, idle_bus_bytes_per_s);
  // With resident data, the device starves only when the host is late with the next step.
  const bool loads = eager || contains(result.optimisations, kStreamedData);
  if (loads && std::max(*summary.data_s, *summary.transfer_s) >= kWaitingShare * *summary.train_s) {
    if (summary.data_s >= summary.transfer_s) {
      return {"data",
              fmt::format("the device waited for batches {:.0f}% of the time", percent(summary.data_s)),
              fmt::format("--num_workers {}{}", std::max<int64_t>(2, 2 * spec.num_workers),
                          eager ? " or --engine tuned" : "")};
    }
    return {"transfer",
            fmt::format("copies to the device took {:.0f}% of the time", percent(summary.transfer_s)),
            eager ? "--engine tuned" : "a faster link to the device"};
  }

  const double step_s = *summary.compute_s *
                        static_cast<double>(host.queued ? spec.step_samples() : spec.global_batch()) /
                        static_cast<double>(summary.samples);
  const std::string cost = fmt::format("{} {:.2f} ms, against {:.2f} ms a step",
                                       host.queued         ? "queuing a step takes the host"
                                       : host.samples == 1 ? "a step of one sample takes"
                                                           : "a step of two samples takes",
                                       1e3 * host.step_s, 1e3 * step_s);
  if (host.step_s >= (host.queued ? kQueuingShare : 0.5) * step_s)
    return {"overhead", cost, eager ? "--engine tuned or " + larger : larger};
  if (*summary.data_s >= kWaitingShare * *summary.train_s) {
    return {"overhead",
            fmt::format("the device waited for the host {:.0f}% of the time", percent(summary.data_s)),
            larger};
  }

  std::string advice = "--engine tuned";
  if (host.queued && spec.precision == Precision::fp32) {
    advice = "--precision fp16, bf16 or tf32";
  } else if (host.queued && spec.precision == Precision::tf32 && !eager) {
    advice = "--precision bf16";
  } else if (!eager) {
    advice = host.queued ? larger + ", or a faster --device"
             : spec.threads * spec.ranks < result.machine.cores
                 ? fmt::format("--threads {}", result.machine.cores / spec.ranks)
                 : "--device cuda";
  }
  return {kComputeBound,
          fmt::format("computing took {:.0f}% of the time{}", percent(summary.compute_s),
                      host.step_s > 0 ? ", and " + cost
                      : host.dwarfed
                          ? ""
                          : ", overhead included: the model takes no smaller batch to tell them apart"),
          advice};
}

}  // namespace

void judge_profile(Result& result, double host_s) {
  Profile& profile = *result.profile;
  const double step_s = std::min(profile.step_s, profile.unprofiled_step_s.value_or(profile.step_s));
  profile.host_bound = host_s >= kQueuingShare * step_s;
  if (!profile.host_bound) return;
  add_warning(
      result.notes, "profile_host_bound",
      "queuing a profiled step takes the host {:.2f} ms, against {:.2f} ms a step, so the layers' times "
      "are mostly launch time; raise --batch_size, or use --ops for the kernels' own times",
      1e3 * host_s, 1e3 * step_s);
}

bool waited_for_ranks(const Summary& summary) {
  return summary.comm_s >= kWaitingShare * summary.train_s.value_or(INFINITY);
}

void name_bottleneck(Result& result, const HostCost& host, Reading idle_bus_bytes_per_s) {
  const Summary& summary = result.summary;
  if (summary.steps == 0) return;
  result.verdict = verdict_of(result, host, idle_bus_bytes_per_s);
  if (!host.queued) return;
  // Under a millisecond, a step is mostly the gaps between its kernels.
  const bool small =
      result.verdict->bound != kComputeBound || summary.ceiling_share.value_or(1) < 0.05 ||
      summary.step_ms_median.value_or(1e3 * *summary.train_s / static_cast<double>(summary.steps)) < 1.0;
  if (small) {
    result.notes.push_back(
        {"too_small",
         "this workload leaves the GPU mostly idle, so it cannot tell GPUs apart; for "
         "that, use --engine tuned with --model gpt2, or --model resnet at a --batch_size of 512 or more",
         /*doubtful=*/!result.spec.suite});  // a suite has such cases on purpose
  }
}

}  // namespace bench
