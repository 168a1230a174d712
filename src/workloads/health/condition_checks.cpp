// What the driver says of a GPU, and the kernel of the host.
#include "bench/base/text.h"
#include "checks.h"

namespace bench::health {
namespace {

using enum Outcome;

constexpr const char* kSilent = "the driver does not tell";
constexpr const char* kAskSmi = "see nvidia-smi -q";

/// Corrected errors do a job no harm.
HealthCheck ecc(const MemoryErrors& errors) {
  const int64_t lifetime = errors.lifetime_uncorrected.value_or(0);
  return judged(
      "ECC",
      errors.uncorrected > 0 ? failed
      : lifetime > 0         ? doubtful
                             : passed,
      fmt::format(
          "{} and {} corrected since the start{}", counted(errors.uncorrected, "uncorrected error"),
          errors.corrected,
          errors.lifetime_uncorrected ? fmt::format(", and {} uncorrected in its life", lifetime) : ""),
      "none uncorrected",
      errors.uncorrected > 0
          ? "such an error ends a job; restart the machine, and have the part replaced if more come"
          : "its memory has failed before; save checkpoints often, or ask for another");
}

HealthCheck rows(const std::optional<RemappedRows>& found) {
  constexpr const char* kName = "remapped rows";
  if (!found)
    return judged(kName, unread, kSilent, "", "only data-centre GPUs from Ampere on do, without MIG");
  const Outcome outcome = found->failed || found->pending ? failed
                          : found->uncorrected > 0        ? doubtful
                                                          : passed;
  return judged(kName, outcome,
                fmt::format("{} for uncorrected errors and {} for corrected ones{}{}", found->uncorrected,
                            found->corrected, found->pending ? ", and a remapping is pending" : "",
                            found->failed ? ", and a remapping has failed" : ""),
                "none for uncorrected errors, pending or failed",
                found->failed    ? kReplace
                : found->pending ? "have the GPU reset, and check it again"
                                 : "the rows were replaced; ask for another GPU if their number grows");
}

HealthCheck power(const GpuCondition& condition) {
  if (!condition.power_limit_w || !condition.default_power_limit_w)
    return judged("power limit", unread, kSilent, "", kAskSmi);
  return judged("power limit", outcome_of(*condition.power_limit_w / *condition.default_power_limit_w, 0.99),
                fmt::format("{:.0f} W", *condition.power_limit_w),
                fmt::format("the default of {:.0f} W", *condition.default_power_limit_w),
                "it is slower for that; ask its owner to raise it, with nvidia-smi -pl");
}

/// The hardware's own brakes halve the clock or worse. One of them also shows for a moment as clocks change.
HealthCheck throttling(const DeviceStress& gpu) {
  if (!gpu.throttling) return judged("throttling", unread, kSilent, "", kAskSmi);
  Outcome outcome = passed;
  std::vector<std::string> reasons;
  for (const auto& [reason, share] : *gpu.throttling) {
    reasons.push_back(fmt::format("{} in {:.0f}% of the readings", reason, std::max(1.0, 100 * share)));
    if (reason != "power_cap")
      outcome = std::max(outcome, reason != "thermal" && share >= 0.1 ? failed : doubtful);
  }
  return judged("throttling", outcome, reasons.empty() ? "none" : listed(reasons), "none but power_cap",
                "have its cooling and power supply checked");
}

HealthCheck mig(const std::optional<bool>& on) {
  if (!on) return judged("MIG", unread, kSilent, "", "see nvidia-smi -L");
  return judged("MIG", *on ? doubtful : passed, *on ? "on, or will be after a reset" : "off", "off",
                "a job gets only a slice of the GPU; ask for a whole one if you pay for one");
}

HealthCheck processes(const std::optional<int64_t>& count) {
  constexpr const char* kName = "other processes";
  if (count.value_or(0) == 0)  // not even this one, as in some containers
    return judged(kName, unread, kSilent, "", "see whether nvidia-smi shows memory in use");
  return judged(kName, *count > 1 ? doubtful : passed, std::to_string(*count - 1), "none",
                "stop those that nvidia-smi lists, and check again, since they lower the rates");
}

HealthCheck share_of_time(const char* name, double share, double most, double failed_above,
                          const char* advice) {
  return judged(name, outcome_of(1 - share, 1 - most, 1 - failed_above),
                fmt::format("{:.1f}% of the cores' time", 100 * share),
                fmt::format("at most {:.0f}%", 100 * most), advice);
}

}  // namespace

Checks driver_checks(const DeviceStress& gpu) {
  const GpuCondition& condition = gpu.condition;
  Checks checks = {condition.errors ? ecc(*condition.errors)
                                    : judged("ECC", unread, kSilent, "", "it is off, or this GPU has none"),
                   rows(condition.rows), power(condition), mig(condition.mig), processes(gpu.processes)};
  if (gpu.products.compared > 0) checks.push_back(throttling(gpu));
  return checks;
}

Checks host_checks(const HostStress& host) {
  const std::string quota =
      host.quota_cores ? fmt::format("{:g} of {}, which held back {:.0f}% of the cores' time",
                                     *host.quota_cores, counted(host.cpus, "CPU"), 100 * host.throttled_share)
                       : "none that binds " + counted(host.cpus, "CPU");
  return {share_of_time("stolen time", host.stolen_share, 0.05, 0.25,
                        "the hypervisor gives it to others; move to another host, or to dedicated cores"),
          judged("quota", host.quota_cores ? doubtful : passed, quota, "none",
                 "raise the container's CPU limit, or use no more threads than it"),
          share_of_time("other processes", host.others_share, 0.1, 1, "stop those that top lists"),
          host.errors ? ecc(*host.errors)
                      : judged("ECC", unread, "the kernel does not tell", "",
                               "only a host with an EDAC driver does")};
}

}  // namespace bench::health
