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

class Event {
 public:
  Event() {
    cudaEvent_t event = nullptr;
    C10_CUDA_CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    event_.reset(event);
  }
  void record(cudaStream_t working) const { C10_CUDA_CHECK(cudaEventRecord(event_.get(), working)); }
  /// For the event as it was last recorded.
  void make_wait(cudaStream_t waiting) const {
    C10_CUDA_CHECK(cudaStreamWaitEvent(waiting, event_.get(), 0));
  }

 private:
  std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)> event_{nullptr, cudaEventDestroy};
};

/// Times each kind of collective on one stream. The totals are on the device, so replays add to them too.
class Stopwatch {
 public:
  explicit Stopwatch(c10::cuda::CUDAStream stream)
      : toggle_(load_gpu_kernel(kStopwatchSource, "toggle", describe_gpu(stream.device_index()).capability,
                                stream)),
        totals_(
            torch::zeros({kCollectiveNames.size(), 3}, torch::dtype(torch::kLong).device(stream.device()))) {}

  void toggle(Collective collective, int64_t bytes = 0) const {
    void* totals = totals_.data_ptr<int64_t>() + totals_.size(1) * static_cast<int64_t>(collective);
    std::array<void*, 2> arguments = {static_cast<void*>(&totals), &bytes};
    toggle_(1, arguments.data());
  }
  const torch::Tensor& totals() const { return totals_; }

 private:
  Kernel toggle_;
  torch::Tensor totals_;
};

/// It is made and used where its GPU is the current one.
class NcclReducer : public Reducer, Uncopyable {
 public:
  NcclReducer(Group& group, c10::cuda::CUDAStream computing)
      : group_(group),
        computing_(computing),
        exchanging_(c10::cuda::getStreamFromPool(/*isHighPriority=*/true, computing.device_index())) {
    ncclUniqueId id{};
    if (group.leads()) check_nccl(ncclGetUniqueId(&id));
    const std::string leaders = group.gather({reinterpret_cast<const char*>(&id), sizeof id})[0];
    std::memcpy(&id, leaders.data(), sizeof id);
    check_nccl(ncclCommInitRank(&communicator_, static_cast<int>(group.shard().ranks), id,
                                static_cast<int>(group.shard().rank)));
  }

  /// This waits until every graph that captured a collective is gone. After a failure, destroying or aborting
  /// could also wait for the other ranks, and the process is about to end anyway.
  ~NcclReducer() override {
    if (std::uncaught_exceptions() == 0) ncclCommDestroy(communicator_);
  }

  std::string library() const override { return "NCCL"; }

  std::vector<Traffic> traffic() const override {
    if (!busy_) return no_traffic();
    const torch::Tensor both = torch::stack({busy_->totals(), waiting_->totals()}).cpu();
    const auto totals = both.accessor<int64_t, 3>();
    std::vector<Traffic> all = no_traffic();
    for (int64_t kind = 0; Traffic& one : all) {
      one = {one.collective, totals[0][kind][1], totals[0][kind][2],
             static_cast<double>(totals[1][kind][0]) / 1e9, static_cast<double>(totals[0][kind][0]) / 1e9};
      ++kind;
    }
    return all;
  }
  void clear_traffic() override {
    if (!busy_) {
      busy_.emplace(exchanging_);
      waiting_.emplace(computing_);
    }
    busy_->totals().zero_();
    waiting_->totals().zero_();
  }

 private:
  /// Autograd's thread calls this too, with the device and the stream of the forward pass. During capture the
  /// wait brings the second stream into the graph, and await() joins it again.
  void queue(Ticket ticket, Collective collective, const torch::Tensor& whole,
             const torch::Tensor& part) override {
    computed_.record(computing_);
    computed_.make_wait(exchanging_);
    if (busy_) busy_->toggle(collective, static_cast<int64_t>(whole.nbytes()));
    check_nccl(launch(collective, whole, part));
    if (busy_) busy_->toggle(collective);
    ended_[ticket % ended_.size()].record(exchanging_);
  }

  ncclResult_t launch(Collective collective, const torch::Tensor& whole, const torch::Tensor& part) const {
    const ncclDataType_t type = whole.scalar_type() == torch::kFloat  ? ncclFloat
                                : whole.scalar_type() == torch::kHalf ? ncclHalf
                                                                      : ncclBfloat16;
    auto* values = static_cast<char*>(whole.data_ptr());
    const auto [rank, ranks] = group_.shard();
    const int64_t count = whole.numel() / ranks;
    if (collective == Collective::all_reduce)
      return ncclAllReduce(values, values, whole.numel(), type, ncclSum, communicator_, exchanging_);
    if (collective == Collective::reduce_scatter)
      return ncclReduceScatter(values, part.data_ptr(), count, type, ncclSum, communicator_, exchanging_);
    return ncclAllGather(values + rank * count * whole.element_size(), values, count, type, communicator_,
                         exchanging_);
  }

  void await(Ticket ticket, Collective collective) override {
    if (waiting_) waiting_->toggle(collective);
    ended_[ticket % ended_.size()].make_wait(computing_);
    if (waiting_) waiting_->toggle(collective);
    group_.attend();
  }

  Group& group_;
  c10::cuda::CUDAStream computing_;
  c10::cuda::CUDAStream exchanging_;
  Event computed_;
  std::array<Event, 16> ended_;  // one that a later collective has taken over only makes a wait longer
  std::optional<Stopwatch> busy_, waiting_;
  ncclComm_t communicator_ = nullptr;
};

}  // namespace

std::unique_ptr<Reducer> open_nccl(Group& group, c10::cuda::CUDAStream stream) {
  const c10::cuda::CUDAGuard on_this_gpu(stream.device_index());
  return std::make_unique<NcclReducer>(group, stream);
}

std::optional<std::string> nccl_version() {
  int version = 0;
  check_nccl(ncclGetVersion(&version));
  return fmt::format("{}.{}.{}", version / 10000, version % 10000 / 100, version % 100);
}

}  // namespace bench
