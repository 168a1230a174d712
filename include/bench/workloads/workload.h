#pragma once

#include "bench/results/traits.h"
#include "bench/sweep/context.h"

namespace bench {

class Device;
class Group;

struct Command {
  const char* name;
  const char* summary;
  Exit (*run)(const Arguments&, Context&);
  int help_order = 2;  // the help lists them by this: networks, saved results, other work, the machine
};

/// One rank's part of one case, in its worker.
struct Run {
  const Request& request;
  Device& device;
  Group& group;
  Observer& observer;
  Result& result;  // filled in as the run goes, so a failure leaves what came before
  std::string device_name;
  std::vector<size_t> sharers;  // the ranks that have the same cores, with this one
};

/// A kind of work. Its command reads its flags and plans its cases, with the command's name in their Specs.
struct Workload {
  Command command;
  void (*run)(const Run& run);
  Traits traits;
};

const std::vector<Workload>& workloads();
/// Null if this build lacks it.
const Workload* workload_of(const Spec& spec);

/// For work that is no network, with all of a network's settings blank. `subject` is what is timed.
inline Spec plain_spec(const std::string& command, const std::string& subject, int64_t steps, double time_s) {
  return {.command = command,
          .model = subject,
          .data = "synthetic",
          .engine = "",
          .precision = Precision::none,
          .optimizer = "",
          .lr = 0,
          .batch_size = 1,
          .num_workers = 0,
          .t_max = 0,
          .steps = steps,
          .time = time_s,
          .shuffle = false};
}

}  // namespace bench
