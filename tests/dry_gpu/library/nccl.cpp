// Each rank is alone: a collective is one more launch on its stream.
#include "dry_gpu.h"

DRY_IGNORED(ncclGetUniqueId)
DRY_CREATES(ncclCommInitRank)
DRY_IGNORED(ncclCommDestroy)

extern "C" int ncclAllReduce(const void* /*from*/, void* /*to*/, size_t count, int /*type*/,
                             int /*operation*/, void* /*communicator*/, cudaStream_t stream) {
  return bench::dry::enqueue_kernel(stream, "ncclAllReduce count=" + std::to_string(count));
}

extern "C" int ncclReduceScatter(const void* /*from*/, void* /*to*/, size_t count, int type,
                                 int /*operation*/, void* /*communicator*/, cudaStream_t stream) {
  return bench::dry::enqueue_kernel(
      stream, "ncclReduceScatter type=" + std::to_string(type) + " count=" + std::to_string(count));
}

extern "C" int ncclAllGather(const void* /*from*/, void* /*to*/, size_t count, int type,
                             void* /*communicator*/, cudaStream_t stream) {
  return bench::dry::enqueue_kernel(
      stream, "ncclAllGather type=" + std::to_string(type) + " count=" + std::to_string(count));
}
