#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <fmt/format.h>
#include <nccl.h>

#include <cstring>

#include "backends/cuda/runtime/libraries.h"
#include "bench/base/scoped.h"

namespace bench {
namespace {

void check_nccl(ncclResult_t result) {
  if (result == ncclSuccess) return;
  throw Error(Exit::failed,
              "NCCL failed: {}; each rank needs a GPU of its own, and NCCL_DEBUG=WARN tells more",
              ncclGetErrorString(result));
}

class NcclReducer : public Reducer, Uncopyable {
 public:
  NcclReducer(Group& group, c10::cuda::CUDAStream computing)
      : group_(group),
        computing_(computing),
        summing_(c10::cuda::getStreamFromPool(/*isHighPriority=*/true, computing.device_index())) {
    const c10::cuda::CUDAGuard on_this_gpu(computing.device_index());
    cudaEvent_t event = nullptr;
    C10_CUDA_CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    event_.reset(event);
    ncclUniqueId id{};
    if (group.leads()) check_nccl(ncclGetUniqueId(&id));
    const std::string leaders = group.gather({reinterpret_cast<const char*>(&id), sizeof id})[0];
    std::memcpy(&id, leaders.data(), sizeof id);
    check_nccl(ncclCommInitRank(&communicator_, static_cast<int>(group.shard().ranks), id,
                                static_cast<int>(group.shard().rank)));
  }

  /// This waits until every graph that captured a sum is gone. After a failure, destroying or aborting could
  /// also wait for the other ranks, and the process is about to end anyway.
  ~NcclReducer() override {
    if (std::uncaught_exceptions() == 0) ncclCommDestroy(communicator_);
  }

  std::string library() const override { return "NCCL"; }

  /// Autograd's thread calls this, with the device and the stream of the forward pass. During capture the
  /// wait brings the summing stream into the graph, and finish() joins it again.
  void start(const torch::Tensor& values) override {
    make_wait(summing_, computing_);
    check_nccl(ncclAllReduce(values.data_ptr(), values.data_ptr(), values.numel(), ncclFloat, ncclSum,
                             communicator_, summing_));
  }

  void finish() override {
    make_wait(computing_, summing_);
    group_.attend();
  }

 private:
  /// A wait is for the event as it was last recorded, so one event serves them all.
  void make_wait(cudaStream_t waiting, cudaStream_t working) const {
    C10_CUDA_CHECK(cudaEventRecord(event_.get(), working));
    C10_CUDA_CHECK(cudaStreamWaitEvent(waiting, event_.get(), 0));
  }

  Group& group_;
  c10::cuda::CUDAStream computing_;
  c10::cuda::CUDAStream summing_;
  std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)> event_{nullptr, cudaEventDestroy};
  ncclComm_t communicator_ = nullptr;
};

}  // namespace

std::unique_ptr<Reducer> open_nccl(Group& group, c10::cuda::CUDAStream stream) {
  return std::make_unique<NcclReducer>(group, stream);
}

std::optional<std::string> nccl_version() {
  int version = 0;
  check_nccl(ncclGetVersion(&version));
  return fmt::format("{}.{}.{}", version / 10000, version % 10000 / 100, version % 100);
}

}  // namespace bench
