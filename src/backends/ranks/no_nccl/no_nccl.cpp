#include "backends/cuda/runtime/libraries.h"

namespace bench {

std::unique_ptr<Reducer> open_nccl(Group& /*group*/, c10::cuda::CUDAStream /*stream*/) {
  throw Error(
      "this bench was built without NCCL; install it and build again, as scripts/run does, or use "
      "--independent");
}

std::optional<std::string> nccl_version() { return std::nullopt; }

}  // namespace bench
