#include "bench/device/device.h"

namespace bench {
namespace {

class HostReducer : public Reducer {
 public:
  explicit HostReducer(Group& group) : group_(group) {}
  std::string library() const override { return "MPI"; }
  void start(const torch::Tensor& values) override {
    group_.start_sum({values.data_ptr<float>(), static_cast<size_t>(values.numel())});
  }
  void advance() override { group_.attend(); }
  void finish() override { group_.finish_sums(); }

 private:
  Group& group_;
};

}  // namespace

std::unique_ptr<Reducer> Device::open_reducer(Group& group) { return std::make_unique<HostReducer>(group); }

// While it captures, CUDA's generator gives and takes its offset within the graph.
Step Device::save_draws() {
  at::Generator generator = at::globalContext().defaultGenerator(handle());
  return [generator, state = generator.get_state()]() mutable { generator.set_state(state); };
}

Kernel Device::load_kernel(const std::string& /*source*/, const std::string& /*name*/) {
  throw Error("only a GPU runs CUDA kernels; choose another --device");
}

Step Device::stopwatch(const torch::Tensor& /*nanoseconds*/) {
  throw std::logic_error("a device that replays must have a stopwatch");
}

}  // namespace bench
