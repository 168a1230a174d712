#include "bench/device/device.h"

#include "host_reducer.h"

namespace bench {

std::unique_ptr<Reducer> Device::open_reducer(Group& group) { return std::make_unique<HostReducer>(group); }

// While it captures, CUDA's generator gives and takes its offset within the graph.
Step Device::save_draws() {
  at::Generator generator = at::globalContext().defaultGenerator(handle());
  return [generator, state = generator.get_state()]() mutable { generator.set_state(state); };
}

Kernel Device::load_kernel(const std::string& /*source*/, const std::string& /*name*/) {
  throw Error("only a GPU runs CUDA kernels; choose another --device");
}

}  // namespace bench
