// What the layer timer and the tracer share: picking steps, and knowing which row of the profile is running.
#pragma once

#include "bench/device/device.h"
#include "bench/measure/loop.h"
#include "bench/training/network.h"
#include "bench/training/watch.h"

namespace bench {

/// Turns a step's layers and phases into nested spans. A layer's backward spans come from hooks on the
/// autograd nodes that it made; on a GPU they run on autograd's thread, while the caller's waits.
class StepWatcher : public Watcher, public StepHooks {
 public:
  struct Row {
    std::string name;
    std::vector<const torch::nn::Module*> modules;  // none for a phase
    std::optional<size_t> parent;
  };

  /// Picks the steps to watch by their number in the run and their size.
  using Wanted = std::function<bool(int64_t number, int64_t size)>;

  StepWatcher(const Network& network, Device& device, Wanted wanted);

  void before_step(int64_t size) final;
  void after_step() final;

  void enter(Modules modules, const torch::Tensor& input) final;
  void leave(Modules modules, const torch::Tensor& output) final;
  void made(torch::TensorList tensors) final;
  void phase(const char* name) final;

 protected:
  virtual void begin_step() {}
  virtual void end_step() = 0;
  virtual void open(size_t row, bool backward) = 0;
  virtual void close(bool backward) = 0;

  Device& device() const { return device_; }
  /// In the order in which they first ran.
  const std::vector<Row>& rows() const { return rows_; }

 private:
  void end_phase();
  /// Gives `row` the autograd nodes behind the tensors that no row has yet.
  void claim_nodes(torch::TensorList tensors, size_t row);

  Device& device_;
  Wanted wanted_;
  int64_t number_ = 0;
  std::optional<Scoped<Watcher*>> watching_;
  std::map<const torch::nn::Module*, std::string> names_;
  std::vector<Row> rows_;
  std::map<const torch::nn::Module*, size_t> module_rows_;
  std::map<std::string, size_t> phase_rows_;
  std::optional<size_t> phase_;
  std::vector<size_t> open_layers_;
  uint64_t first_unclaimed_ = 0;  // autograd's sequence number
};

}  // namespace bench
