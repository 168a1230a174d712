#pragma once

#include <torch/types.h>

#include <deque>
#include <functional>
#include <memory>

#include "bench/device/group.h"
#include "bench/device/sensor.h"
#include "bench/device/timeline.h"
#include "bench/results/result.h"

namespace bench {

using Step = std::function<void()>;

/// Queues at least `threads` threads of a kernel. `arguments` point to its parameters' values.
using Kernel = std::function<void(int64_t threads, void** arguments)>;

/// How images, and convolutions' weights, lie in memory.
enum class Layout { channels_last, channels_first };

/// Runs collectives on dense tensors, one after another, while the device goes on computing. A device that
/// replays can capture that.
class Reducer {
 public:
  using Ticket = int64_t;  // from 1

  virtual ~Reducer() = default;
  virtual std::string library() const = 0;

  /// The tensors are as in a Transfer. They must last, and be left alone, until it has been waited for.
  Ticket start(Collective collective, const torch::Tensor& whole, const torch::Tensor& part = {}) {
    pending_.push_back(collective);
    queue(awaited_ + std::ssize(pending_), collective, whole, part);
    return awaited_ + std::ssize(pending_);
  }
  /// For a library that works only while it is called.
  virtual void advance() {}
  /// What the device is given after this sees the results of that one, and of all before it.
  void wait(Ticket ticket) {
    if (ticket <= awaited_) return;
    await(ticket, pending_.at(ticket - awaited_ - 1));
    pending_.erase(pending_.begin(), pending_.begin() + (ticket - awaited_));
    awaited_ = ticket;
  }
  void finish() { wait(awaited_ + std::ssize(pending_)); }

  /// For each kind in turn, since it was last cleared. It may read from the device. Timing costs a GPU
  /// launches, so it begins only with the first clearing.
  virtual std::vector<Traffic> traffic() const = 0;
  virtual void clear_traffic() = 0;

 private:
  virtual void queue(Ticket ticket, Collective collective, const torch::Tensor& whole,
                     const torch::Tensor& part) = 0;
  virtual void await(Ticket ticket, Collective collective) = 0;

  Ticket awaited_ = 0;
  std::deque<Collective> pending_;  // those after it
};

/// Where a run computes. Code above this asks what a device can do, never what it is. The defaults are the
/// CPU's, but for its sensor.
class Device {
 public:
  virtual ~Device() = default;

  virtual torch::Device handle() const { return torch::kCPU; }
  virtual std::unique_ptr<Timeline> make_timeline() { return std::make_unique<HostTimeline>(); }
  virtual void synchronize() {}
  /// As its timelines have it.
  virtual int64_t queue_depth() const { return 1; }

  /// Host memory that the device can copy from and to without making the host wait. Callable from any thread.
  virtual torch::Tensor host_buffer(torch::IntArrayRef shape, torch::ScalarType type) const {
    return torch::empty(shape, type);
  }

  /// Whether tensors are in host memory, for the kernels in src/backends/cpu to work on.
  virtual bool runs_host_kernels() const { return handle().is_cpu(); }
  /// Whether it has a kernel_runner().
  virtual bool runs_gpu_kernels() const { return false; }

  /// Whether one kernel can update many tensors, which is where PyTorch's optimizers do so.
  virtual bool has_foreach_kernels() const { return !handle().is_cpu(); }

  /// Those that the tuned engine may use. Where there are several, only timing them tells which is faster.
  virtual std::vector<Layout> layouts() const { return {Layout::channels_last}; }

  /// Whether capture() records a graph.
  virtual bool replays() const { return false; }

  /// A step that does what `step` does. Where it is a graph, `step` must have run kRehearsals times on this
  /// thread, may not touch host memory, and has whatever it took from the host frozen. Capturing runs
  /// nothing.
  virtual Step capture(const Step& step) { return step; }
  static constexpr int64_t kRehearsals = 3;

  /// Gives what sets the device's random draws back to where they are now. A graph can capture both calls.
  virtual Step save_draws();

  /// Compiles CUDA source, and gives its `extern "C"` kernel of that name.
  virtual Kernel load_kernel(const std::string& source, const std::string& name);
  /// Every rank of the group must call this.
  virtual std::unique_ptr<Reducer> open_reducer(Group& group);

  /// What the device does for speed under either engine.
  virtual std::vector<std::string> optimisations() const { return {}; }

  /// Named spans for the device's own profiler.
  virtual void begin_range(const char* /*name*/) {}
  virtual void end_range() {}
  /// Whether Kineto can record this device's kernels.
  virtual bool has_traced_kernels() const { return false; }

  /// Null if there is none.
  virtual std::unique_ptr<Sensor> open_sensor() const { return nullptr; }
  /// What a sensor knows one of the machine's GPUs by. It opens nothing.
  virtual std::string address_of(int64_t /*gpu*/) const { return ""; }

  /// Gives back what the allocator holds unused, and says how much can then be taken. None where tensors are
  /// in the host's memory.
  virtual std::optional<int64_t> release_memory() { return std::nullopt; }
  virtual void reset_peak_memory() {}
  virtual std::optional<int64_t> peak_memory_bytes() const { return std::nullopt; }
  virtual void describe(Machine& /*machine*/) const {}
};

}  // namespace bench
