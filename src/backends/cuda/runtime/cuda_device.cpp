#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <fmt/format.h>
#include <nvtx3/nvToolsExt.h>

#include "backends/cuda/cuda.h"
#include "backends/cuda/nvml_sensor.h"
#include "bench/base/error.h"
#include "libraries.h"

namespace bench {
namespace {

constexpr int64_t kQueueDepth = 32;

class EventTimeline : public Timeline {
 public:
  explicit EventTimeline(c10::cuda::CUDAStream stream) : stream_(stream) {}

  void reset(size_t count) override {
    used_ = 0;
    while (events_.size() < count) add_event();
  }
  Mark mark() override {
    if (used_ == events_.size()) add_event();
    C10_CUDA_CHECK(cudaEventRecord(events_[used_].get(), stream_));
    return used_++;
  }
  void wait_for(Mark mark) override { C10_CUDA_CHECK(cudaEventSynchronize(events_.at(mark).get())); }
  void synchronize() override { stream_.synchronize(); }
  double seconds(Mark from, Mark to) const override {
    float elapsed_ms = 0;
    C10_CUDA_CHECK(cudaEventElapsedTime(&elapsed_ms, events_.at(from).get(), events_.at(to).get()));
    return elapsed_ms / 1e3;
  }
  int64_t queue_depth() const override { return kQueueDepth; }

 private:
  void add_event() {
    cudaEvent_t event = nullptr;
    C10_CUDA_CHECK(cudaEventCreateWithFlags(&event, cudaEventDefault));
    events_.emplace_back(event, cudaEventDestroy);
  }

  c10::cuda::CUDAStream stream_;
  std::vector<std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)>> events_;
  size_t used_ = 0;
};

c10::cuda::CUDAStream side_stream(c10::DeviceIndex index) {
  at::globalContext().lazyInitDevice(at::kCUDA);
  c10::cuda::set_device(index);  // before anything makes a context on GPU 0
  return c10::cuda::getStreamFromPool(false, index);
}

/// The whole run is on one side stream: the default stream cannot be captured, and cuDNN, cuBLAS and autograd
/// all remember the stream that they were warmed up on.
class CudaDevice : public Device {
 public:
  explicit CudaDevice(c10::DeviceIndex index) : index_(index), stream_(side_stream(index)), guard_(stream_) {
    at::globalContext().setBenchmarkCuDNN(true);
    kernel_runner(torch::kCUDA) = &cuda_kernel_runner();
  }

  torch::Device handle() const override { return {torch::kCUDA, index_}; }
  std::unique_ptr<Timeline> make_timeline() override { return make_event_timeline(stream_); }
  void synchronize() override { stream_.synchronize(); }

  torch::Tensor host_buffer(torch::IntArrayRef shape, torch::ScalarType type) const override {
    const c10::cuda::CUDAGuard on_this_gpu(index_);  // a loader's thread starts on GPU 0
    return torch::empty(shape, torch::dtype(type).pinned_memory(true));
  }

  int64_t queue_depth() const override { return kQueueDepth; }
  /// Channels-last suits tensor cores, but in fp32 cuDNN often converts it back around each convolution.
  std::vector<Layout> layouts() const override { return {Layout::channels_last, Layout::channels_first}; }
  bool runs_gpu_kernels() const override { return true; }
  bool replays() const override { return true; }

  Step capture(const Step& step) override {
    // Python's torch.cuda.graph prepares in the same way.
    C10_CUDA_CHECK(cudaDeviceSynchronize());
    c10::cuda::CUDACachingAllocator::emptyCache();
    // Graphs can share memory because they never overlap, and none reads what another left in the pool.
    const auto previous = last_graph_.lock();
    auto graph = std::make_shared<at::cuda::CUDAGraph>();
    graph->capture_begin(previous ? previous->pool() : c10::MempoolId_t{0, 0});
    try {
      step();
    } catch (...) {
      // End the capture, or destructors on the way up would fail and hide the cause.
      try {
        graph->capture_end();
      } catch (const c10::Error&) {
        static_cast<void>(cudaGetLastError());
      }
      throw;
    }
    graph->capture_end();
    last_graph_ = graph;
    return [graph] { graph->replay(); };
  }

  Kernel load_kernel(const std::string& source, const std::string& name) override {
    return load_gpu_kernel(source, name, describe_gpu(index_).capability, stream_.stream());
  }

  std::unique_ptr<Reducer> open_reducer(Group& group) override { return open_nccl(group, stream_); }

  std::vector<std::string> optimisations() const override { return {"cudnn-autotune"}; }

  void begin_range(const char* name) override { nvtxRangePushA(name); }
  void end_range() override { nvtxRangePop(); }
  bool has_traced_kernels() const override { return true; }

  std::unique_ptr<Sensor> open_sensor() const override { return open_nvml(address_of(index_)); }

  std::string address_of(int64_t gpu) const override {
    std::array<char, 32> pci_bus_id{};
    C10_CUDA_CHECK(cudaDeviceGetPCIBusId(pci_bus_id.data(), pci_bus_id.size(), static_cast<int>(gpu)));
    return pci_bus_id.data();
  }

  std::optional<int64_t> release_memory() override {
    c10::cuda::CUDACachingAllocator::emptyCache();
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    C10_CUDA_CHECK(cudaMemGetInfo(&free_bytes, &total_bytes));
    return static_cast<int64_t>(free_bytes);
  }

  void reset_peak_memory() override {
    c10::cuda::CUDACachingAllocator::emptyCache();
    c10::cuda::CUDACachingAllocator::resetPeakStats(index_);
  }

  /// Reserved rather than allocated: a replay allocates nothing, yet needs all of its graph's pool.
  std::optional<int64_t> peak_memory_bytes() const override {
    return c10::cuda::CUDACachingAllocator::getDeviceStats(index_).reserved_bytes[0].peak;
  }

  void describe(Machine& machine) const override { describe_gpu(index_, machine); }

 private:
  c10::DeviceIndex index_;
  c10::cuda::CUDAStream stream_;
  c10::cuda::CUDAStreamGuard guard_;
  std::weak_ptr<at::cuda::CUDAGraph> last_graph_;
};

}  // namespace

std::unique_ptr<Timeline> make_event_timeline(c10::cuda::CUDAStream stream) {
  return std::make_unique<EventTimeline>(stream);
}

Device* new_cuda_device(int index) {
  load_cudnn(describe_gpu(index));
  return new CudaDevice(static_cast<c10::DeviceIndex>(index));
}

}  // namespace bench
