#include "backends/cuda/cuda.h"
#include "bench/base/error.h"

namespace bench {
namespace {

constexpr const char* kReason =
    "this bench was built without CUDA (scripts/run builds with it where there is an NVIDIA driver)";

}  // namespace

bool cuda_linked() { return false; }

GpuList list_gpus() { return {.problem = kReason}; }

Libraries cuda_libraries() { return {{"CUDA", std::nullopt}}; }

std::string compile_for_gpu(const std::string& /*source*/, int64_t /*capability*/) { throw Error(kReason); }

Device* new_cuda_device(int /*index*/) { throw Error(kReason); }

}  // namespace bench
