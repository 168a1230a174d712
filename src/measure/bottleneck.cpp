#include "bottleneck.h"

#include <fmt/format.h>

#include <algorithm>

#include "bench/base/ranges.h"

namespace bench {
namespace {

/// Waiting that takes this much of the time is worth curing first.
constexpr double kWaitingShare = 0.25;
/// Queuing overlaps the device's work, so it sets the pace only when it is about as long.
constexpr double kQueuingShare = 0.8;

Verdict verdict_of(const Result& result, const HostCost& host) {
  const Spec& spec = result.spec;
  const Summary& summary = result.summary;
  const bool eager = spec.engine == "eager";
  const auto percent = [&](Reading part) { return 100 * *part / *summary.train_s; };
  const std::string larger = fmt::format("--batch_size {}", 4 * spec.batch_size);

  if (summary.comm_s >= kWaitingShare * *summary.train_s) {
    return {"communication",
            fmt::format("rank 0 waited for the others and for the exchange {:.0f}% of the time",
                        percent(summary.comm_s)),
            larger + ", or fewer --ranks"};
  }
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

void name_bottleneck(Result& result, const HostCost& host) {
  const Summary& summary = result.summary;
  if (summary.steps == 0) return;
  result.verdict = verdict_of(result, host);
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
