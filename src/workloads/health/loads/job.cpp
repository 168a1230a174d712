#include "job.h"

#include "backends/backends.h"
#include "base/activity.h"
#include "base/host/host.h"
#include "bench/base/ranges.h"
#include "measure/all_reduce.h"
#include "measure/ceilings.h"
#include "results/json.h"

namespace bench {
namespace {

/// The machines are numbered in the order of their first ranks. Gives this rank's.
size_t describe_machines(Device& device, Group& group, JobSurvey& job) {
  announce("timing each machine");
  // Every GPU that bench runs on has fp16.
  const Precision precision = job.machine.gpu ? Precision::fp16 : Precision::fp32;
  configure_process({.precision = precision});
  Ceilings ceilings{.machine = job.machine, .threads = 1};
  for (int round = 0; round < 3; ++round) {
    group.any(false);
    add_matrix_rate(ceilings, device, precision);
  }
  const JobMachine own{.hardware = job.machine.gpu.value_or(job.machine.cpu),
                       .flops_per_s = std::ranges::max(mapped(ceilings.matrix, &MatrixRate::flops_per_s)),
                       .port_bytes_per_s = io::port_bytes_per_s(job.machine.gpu ? group.local().ranks : 1)};
  const std::vector<std::string> readings = group.gather(to_json(own));
  const std::vector<std::string> names = group.gather(io::host_name());
  const std::vector<std::string> ids = group.gather(io::host_id());
  std::map<std::string, size_t> numbers;
  for (size_t rank = 0; rank < ids.size(); ++rank) {
    const auto reading = from_json<JobMachine>(readings[rank]);
    const auto [entry, added] = numbers.emplace(ids[rank], numbers.size());
    if (added) job.machines.emplace_back(reading).first_rank = static_cast<int64_t>(rank);
    JobMachine& machine = job.machines[entry->second];
    machine.host = names[rank];
    machine.flops_per_s = std::min(machine.flops_per_s, reading.flops_per_s);
    ++machine.ranks;
  }
  return numbers.at(ids[group.shard().rank]);
}

/// Pair N is machines N and N + 1 of a ring. Those that share no machine run at once, so any number of
/// machines takes at most three rounds.
void time_pairs(Device& device, Group& group, size_t own, std::vector<JobMachine>& machines) {
  const size_t count = machines.size();
  const auto round_of = [&](size_t pair) { return pair + 1 == count && count % 2 == 1 ? 2 : pair % 2; };
  std::vector<double> rates(count);
  for (size_t round = 0; round < 2 + count % 2; ++round) {
    announce(fmt::format("timing pairs of machines, round {}", round + 1));
    const size_t before = (own + count - 1) % count;
    const size_t pair = round_of(own) == round ? own : round_of(before) == round ? before : count;
    const bool reports = pair == own && group.shard().rank == machines[own].first_rank;
    group.divide(static_cast<int64_t>(pair));
    const double rate = pair < count ? measure_bus_rate(device, group) : 0;
    group.reunite();
    if (reports) rates[own] = rate;
  }
  group.sum(rates);
  for (size_t i = 0; i < count; ++i)
    machines[i].pair_bytes_per_s = std::max(rates[i], rates[(i + count - 1) % count]);
}

}  // namespace

JobSurvey survey_job(Device& device, Group& group) {
  JobSurvey job{describe_machine(device)};
  const size_t own = describe_machines(device, group, job);
  if (job.machines.size() > 2) time_pairs(device, group, own, job.machines);
  announce("timing the all-reduce");
  job.all_reduce = measure_all_reduce(device, group);
  return job;
}

}  // namespace bench
