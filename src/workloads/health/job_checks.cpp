// Does one machine of a launched job hold the others back?
#include "base/stats/summary.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "checks.h"

namespace bench::health {
namespace {

constexpr const char* kLeaveOut = "every step waits for it; leave it out, and run 'bench accept' on it alone";

/// With the limits that hold between the GPUs or the cores of one machine.
std::optional<HealthCheck> speed(const JobMachine& machine, const std::vector<JobMachine>& all,
                                 bool on_gpus) {
  double best = 0;
  for (const JobMachine& other : all) {
    if (&other != &machine) best = std::max(best, other.flops_per_s);
  }
  if (best == 0) return std::nullopt;
  const double least = on_gpus ? 0.9 : 0.7;
  return judged("machine speed", outcome_of(machine.flops_per_s / best, least, on_gpus ? 0.8 : 0),
                fmt::format("its slowest rank multiplies at {}, {:.0f}% of the best other machine's",
                            flops_text(machine.flops_per_s), 100 * machine.flops_per_s / best),
                fmt::format("{:.0f}% or more", 100 * least), kLeaveOut);
}

/// A slow machine slows both of its pairs, and each neighbour still has a fast one. Between two slow ones, a
/// machine has no fast pair either.
HealthCheck network(size_t number, const std::vector<JobMachine>& all) {
  constexpr double kLeast = 0.7;
  auto rates = mapped(all, [](const JobMachine& machine) { return machine.pair_bytes_per_s.value_or(0); });
  const double own = rates[number];
  const double neighbours =
      std::max(rates[(number + 1) % all.size()], rates[(number + all.size() - 1) % all.size()]);
  rates.erase(rates.begin() + static_cast<std::ptrdiff_t>(number));
  const double usual = stats::quantile(rates, 0.75);
  const bool hidden = neighbours < kLeast * usual;
  return judged("network", outcome_of(own / usual, kLeast, hidden ? 0 : 0.5),
                fmt::format("{} with its better neighbour, {:.0f}% of the faster machines' {}",
                            bandwidth_text(own), 100 * own / usual, bandwidth_text(usual)),
                "70% or more",
                hidden
                    ? "both of its neighbours are slow too, and may be the cause; run it again without them"
                    : "every exchange waits for it; have its network card, cable and switch port checked");
}

HealthCheck whole(JobSurvey& job) {
  constexpr double kLeast = 0.4;
  AllReduce& sums = job.all_reduce;
  const double best = sums.best_bus_bytes_per_s();
  const std::string figure = fmt::format("a bus bandwidth of {} over {}, by {}", bandwidth_text(best),
                                         counted(std::ssize(job.machines), "machine"), sums.library);
  if (job.machines.size() == 1)
    return judged("all-reduce", Outcome::unread, figure, "",
                  "without a launcher, it is set against the machine's own links");
  sums.link_bytes_per_s = std::ranges::min(job.machines, {}, &JobMachine::port_bytes_per_s).port_bytes_per_s;
  if (!sums.link_bytes_per_s)
    return judged("all-reduce", Outcome::unread, figure + ", over ports that do not tell their rate", "",
                  "compare it with what you rent");
  return judged(
      "all-reduce", outcome_of(best / *sums.link_bytes_per_s, kLeast), figure,
      fmt::format("{:.0f}% or more of the ports' {}", 100 * kLeast, bandwidth_text(*sums.link_bytes_per_s)),
      "it may be taking a slower network; NCCL_DEBUG=INFO shows which NCCL takes");
}

}  // namespace

Checks job_checks(JobSurvey& job, bool on_gpus) {
  Checks checks;
  for (size_t number = 0; number < job.machines.size(); ++number) {
    const JobMachine& machine = job.machines[number];
    const size_t first = checks.size();
    if (const auto check = speed(machine, job.machines, on_gpus)) checks.push_back(*check);
    if (machine.pair_bytes_per_s) checks.push_back(network(number, job.machines));
    for (HealthCheck& check : std::span(checks).subspan(first))
      check.device = fmt::format("machine {}", number);
  }
  if (job.machines.size() == 2)
    checks.push_back(judged("network", Outcome::unread, "two machines share their one link", "",
                            "a third tells which end is slow"));
  checks.push_back(whole(job));
  return checks;
}

}  // namespace bench::health
