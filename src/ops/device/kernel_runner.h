#pragma once

#include <torch/types.h>

#include <array>
#include <functional>

namespace bench {

/// Along x and y.
using Extent = std::array<int64_t, 2>;

struct KernelLaunch {
  std::string name;  // one of gpu::kernel_names()
  Extent grid, block;
  int64_t shared_bytes = 0;
  std::string arguments;               // the bytes of its one parameter
  std::vector<torch::Tensor> tensors;  // that those point into
  int64_t bytes = 0;                   // the least that it reads and writes
};

/// Runs the kernels of src/backends/cuda/kernels on one type of device. Callable from any thread.
class KernelRunner {
 public:
  struct Limits {
    int64_t processors;
    int64_t shared_bytes;   // of a block
    int64_t scratch_bytes;  // for work that can be done in chunks
    bool has_bf16;          // in hardware
  };

  virtual ~KernelRunner() = default;
  /// Of the calling thread's current device, as all below.
  virtual Limits limits() = 0;
  /// Queues it on the current stream, which may be capturing. A kernel's first launch compiles it.
  virtual void launch(const KernelLaunch& launch) = 0;
  /// How long `work` keeps the device busy. The device is held up for `lead_s` while the host queues it, so
  /// that the time is what it would be in a graph.
  virtual double busy_s(const std::function<void()>& work, double lead_s) = 0;
  /// Gives back what the allocator has cached.
  virtual void release_memory() = 0;
};

/// An op's implementation has only its tensors, and finds the runner by their device, as LibTorch finds its
/// own kernels. Null until a Device that has one is opened.
inline KernelRunner*& kernel_runner(torch::DeviceType type) {
  static std::array<KernelRunner*, c10::COMPILE_TIME_MAX_DEVICE_TYPES> runners{};
  return runners.at(static_cast<size_t>(type));
}

}  // namespace bench
