#pragma once

#include <torch/torch.h>

#include "bench/device/device.h"
#include "ops/device/host_reducer.h"
#include "ops/device/kernel_runner.h"

namespace bench {

/// Whether the simulator runs bench's GPU kernels, through the shim. Without them it rounds as the CPU does.
enum class OwnKernels { no, yes };

/// A stand-in for a GPU, as LibTorch's PrivateUse1 device, that computes with the CPU's kernels and is as
/// strict as CUDA or stricter. It throws on
///  - an operator that is given a tensor left on the host;
///  - a read-back, or a copy from unpinned memory, between a time mark and the next synchronisation;
///  - any use of host memory during capture.
/// A graph freezes host values and capturing runs nothing. An asynchronous copy to the host lands only when
/// it is waited for, and backward runs on another thread. In a race between kernels, it takes as long as
/// their launches and their tensors' bytes would take a GPU.
class SimulatedDevice : public Device {
 public:
  explicit SimulatedDevice(OwnKernels kernels = OwnKernels::no);
  ~SimulatedDevice() override;

  torch::Device handle() const override { return {torch::kPrivateUse1, 0}; }
  std::unique_ptr<Timeline> make_timeline() override;
  void synchronize() override;
  torch::Tensor host_buffer(torch::IntArrayRef shape, torch::ScalarType type) const override;
  int64_t queue_depth() const override { return 2; }
  bool runs_gpu_kernels() const override { return kernels_ == OwnKernels::yes; }
  bool replays() const override { return true; }
  Step capture(const Step& step) override;
  Step save_draws() override;
  std::unique_ptr<Reducer> open_reducer(Group& group) override;

  std::unique_ptr<Sensor> open_sensor() const override { return nullptr; }
  std::optional<int64_t> peak_memory_bytes() const override { return 0; }

  /// Makes every copy from the host this slow.
  void set_copy_delay_ms(int milliseconds);

  // These move the device's clock on, without taking the time.
  /// From now on nothing else does, so the device is as fast as a test says, whatever the host takes.
  void stop_clock();
  /// Also sets it to 0, where it can tell nanoseconds apart.
  void zero_clock();
  void charge(double seconds);
  /// For each convolution of several channels in that layout.
  void charge_convolutions(Layout layout, double seconds);
  /// For each wait for the other ranks.
  void charge_exchanges(double seconds);

  // Launches between a mark and the next synchronisation: of graphs, and of operators on their own.
  int64_t graph_launches() const;
  int64_t timed_launches() const;
  /// Copies from the host, likewise.
  int64_t timed_uploads() const;

  /// Hears of each launch of one of bench's kernels before it runs, and may change it or throw.
  void intercept_kernels(std::function<void(KernelLaunch&)> intercept);

  /// Hears of each tensor that an operator or a copy has written, through a view on the host that it may
  /// change. `name` is the operator's, "upload" or "copy".
  void intercept_results(std::function<void(const std::string& name, const torch::Tensor& result)> intercept);

 private:
  OwnKernels kernels_;
};

/// The device that $BENCH_TEST_DEVICE names, such as cuda:0, or else the simulated one.
std::unique_ptr<Device> open_accelerator(OwnKernels kernels = OwnKernels::no);
bool accelerator_is_simulated();

}  // namespace bench
