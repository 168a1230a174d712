#include "bench/device/device.h"

#include <ATen/Parallel.h>
#include <malloc.h>
#include <torch/version.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "bench/core/version.h"
#include "bench/device/cuda.h"
#include "bench/io/host.h"
#include "bench/io/resources.h"

namespace bench {
namespace {

/// By default glibc hands a tensor's pages back to the kernel and faults them in again on every step, which
/// costs a small network a third of its speed, and by a different amount in each process.
bool keep_freed_pages() {
  static const bool kept = mallopt(M_MMAP_MAX, 0) == 1 && mallopt(M_TRIM_THRESHOLD, INT_MAX) == 1;
  return kept;
}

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

std::unique_ptr<Device> open_device(const std::string& name) {
  const torch::Device device(name);
  if (device.is_cpu()) return std::make_unique<Device>();
  return std::unique_ptr<Device>(new_cuda_device(std::max<int>(device.index(), 0)));
}

Libraries device_libraries() {
  Libraries libraries = cuda_libraries();
  libraries.insert(libraries.begin(), {"LibTorch", TORCH_VERSION});
  libraries.emplace_back("MPI", mpi_version());
  return libraries;
}

Kernel Device::load_kernel(const std::string& /*source*/, const std::string& /*name*/) {
  throw Error("only a GPU runs CUDA kernels; choose another --device");
}

Step Device::stopwatch(const torch::Tensor& /*nanoseconds*/) {
  throw std::logic_error("a device that replays must have a stopwatch");
}

void configure_process(const Spec& spec) {
  keep_freed_pages();
  at::set_num_threads(static_cast<int>(spec.threads));
  // OpenMP's, the loader's and the one that watches for pauses. Later calls find OpenMP's running.
  static bool checked = false;
  if (!std::exchange(checked, true)) io::check_threads(spec.threads + spec.num_workers);
  // LibTorch's default is TF32 for cuDNN but not for matrix products. Its newer setters must not be mixed in.
  at::globalContext().setAllowTF32CuDNN(spec.precision == "tf32");
  at::globalContext().setAllowTF32CuBLAS(spec.precision == "tf32");
}

Machine describe_machine(const Device& device) {
  Machine machine{.cpu = io::cpu_name(),
                  .cores = io::usable_cores(),
                  .memory_bytes = io::memory_bytes(),
                  .os = io::os_name(),
                  .libtorch = TORCH_VERSION,
                  .compiler = compiler(),
                  .build_type = build_type(),
                  .allocator = keep_freed_pages() ? "malloc, freed pages kept" : "malloc",
                  .bench = this_tool().version + " " + this_tool().commit};
  device.describe(machine);
  return machine;
}

}  // namespace bench
