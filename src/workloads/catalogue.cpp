#include <algorithm>

#include "bench/base/catalogue.h"
#include "bench/workloads/workload.h"
#include "workloads/command/command.h"

namespace bench {

const std::vector<Workload>& workloads() {
  static const std::vector<Workload> all = {
      BENCH_ENTRY(Workload, train_workload),
      BENCH_ENTRY(Workload, infer_workload),
      BENCH_ENTRY(Workload, profile_workload),
      BENCH_ENTRY(Workload, function_workload),
  };
  return all;
}

const Workload* workload_of(const Spec& spec) {
  const auto found =
      std::ranges::find(workloads(), spec.command, [](const Workload& one) { return one.command.name; });
  return found != workloads().end() ? &*found : nullptr;
}

const Traits& traits_of(const Spec& spec) {
  static const Traits unknown;
  const Workload* workload = workload_of(spec);
  const Traits* traits = workload != nullptr ? &workload->traits : command_traits(spec);
  return traits != nullptr ? *traits : unknown;
}

}  // namespace bench
