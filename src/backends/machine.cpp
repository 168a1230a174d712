#include <torch/version.h>

#include "backends.h"
#include "base/host/host.h"
#include "results/version.h"

namespace bench {

Machine describe_host() {
  return {.cpu = io::cpu_name(),
          .cores = io::usable_cores(),
          .memory_bytes = io::memory_bytes(),
          .os = io::os_name(),
          .bench = this_tool().version + " " + this_tool().commit,
          .host_id = io::host_id(),
          .quota_cores = io::binding_quota()};
}

Machine describe_machine(const Device& device) {
  Machine machine = describe_host();
  machine.libtorch = TORCH_VERSION;
  machine.compiler = compiler();
  machine.build_type = build_type();
  machine.allocator = host_allocator();
  device.describe(machine);
  return machine;
}

}  // namespace bench
