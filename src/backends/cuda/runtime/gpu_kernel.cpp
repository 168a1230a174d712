#include <ATen/cuda/Sleep.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <cuda.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <mutex>

#include "backends/cuda/cuda.h"
#include "libraries.h"

// The driver is loaded at run time, so that a machine without one can start bench.
// Each call keeps its own address. The name is quoted after cuda.h's macros have given it its version, as in
// _v2.
#define BENCH_QUOTE(name) #name
#define BENCH_DRIVER(function, ...)                                                          \
  [&] {                                                                                      \
    static auto* const address = driver_function<decltype(function)>(BENCH_QUOTE(function)); \
    call_driver(BENCH_QUOTE(function), address, __VA_ARGS__);                                \
  }()

namespace bench {
namespace {

constexpr int64_t kBlockThreads = 64;  // small blocks spread a small batch over more of the GPU

template <class Function>
Function* driver_function(const char* name) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  return driver != nullptr ? reinterpret_cast<Function*>(dlsym(driver, name)) : nullptr;
}

template <class Function, class... Arguments>
void call_driver(const char* name, Function* function, Arguments... arguments) {
  const CUresult result = function != nullptr ? function(arguments...) : CUDA_ERROR_NOT_FOUND;
  if (result != CUDA_SUCCESS)
    throw Error(Exit::failed, "the NVIDIA driver's {} failed with error {}", name, static_cast<int>(result));
}

/// A kernel in the current GPU's context, where it stays as long as the process.
class LoadedKernel {
 public:
  explicit LoadedKernel(CompiledKernels compiled) : compiled_(std::move(compiled)) {
    C10_CUDA_CHECK(cudaFree(nullptr));  // makes this GPU's context the thread's
    CUmodule module = nullptr;
    BENCH_DRIVER(cuModuleLoadData, &module, compiled_.code.data());
    BENCH_DRIVER(cuModuleGetFunction, &function_, module, compiled_.symbols.at(0).c_str());
  }

  void launch(Extent grid, Extent block, int64_t shared_bytes, cudaStream_t stream, void** arguments) {
    if (shared_bytes > allowed_bytes_) {
      BENCH_DRIVER(cuFuncSetAttribute, function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                   static_cast<int>(shared_bytes));
      allowed_bytes_ = shared_bytes;
    }
    const auto count = [](int64_t value) { return static_cast<unsigned>(value); };
    BENCH_DRIVER(cuLaunchKernel, function_, count(grid[0]), count(grid[1]), 1U, count(block[0]),
                 count(block[1]), 1U, count(shared_bytes), stream, arguments, nullptr);
  }

 private:
  CompiledKernels compiled_;  // the driver may read the code as late as the first launch
  CUfunction function_ = nullptr;
  int64_t allowed_bytes_ = 48 << 10;
};

class CudaKernelRunner : public KernelRunner {
 public:
  Limits limits() override {
    return {attribute(cudaDevAttrMultiProcessorCount), attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
            kScratchBytes, attribute(cudaDevAttrComputeCapabilityMajor) >= 8};
  }

  void launch(const KernelLaunch& launch) override {
    // Autograd's thread has no context until it first calls the runtime.
    [[maybe_unused]] thread_local const cudaError_t bound = cudaSetDevice(c10::cuda::current_device());
    const std::scoped_lock lock(mutex_);
    auto& kernel = kernels_[{c10::cuda::current_device(), launch.name}];
    if (!kernel) {
      const int capability =
          10 * attribute(cudaDevAttrComputeCapabilityMajor) + attribute(cudaDevAttrComputeCapabilityMinor);
      kernel = std::make_unique<LoadedKernel>(cached_kernel(launch.name, capability));
    }
    std::array<void*, 1> arguments = {const_cast<char*>(launch.arguments.data())};
    kernel->launch(launch.grid, launch.block, launch.shared_bytes, c10::cuda::getCurrentCUDAStream(),
                   arguments.data());
  }

  double busy_s(const std::function<void()>& work, double lead_s) override {
    constexpr double kCyclesPerSecond = 3e9;  // more than any GPU has
    at::cuda::sleep(std::llround(lead_s * kCyclesPerSecond));
    return make_event_timeline(c10::cuda::getCurrentCUDAStream())->time(work);
  }

  void release_memory() override { c10::cuda::CUDACachingAllocator::emptyCache(); }

 private:
  static constexpr int64_t kScratchBytes = int64_t{1} << 30;

  static int attribute(cudaDeviceAttr which) {
    int value = 0;
    C10_CUDA_CHECK(cudaDeviceGetAttribute(&value, which, c10::cuda::current_device()));
    return value;
  }

  std::mutex mutex_;
  std::map<std::pair<c10::DeviceIndex, std::string>, std::unique_ptr<LoadedKernel>> kernels_;
};

}  // namespace

KernelRunner& cuda_kernel_runner() {
  static CudaKernelRunner runner;
  return runner;
}

Kernel load_gpu_kernel(const std::string& source, const std::string& name, int64_t capability,
                       cudaStream_t stream) {
  const auto kernel = std::make_shared<LoadedKernel>(cached_function(source, name, capability));
  return [kernel, stream](int64_t threads, void** arguments) {
    kernel->launch({(threads + kBlockThreads - 1) / kBlockThreads, 1}, {kBlockThreads, 1}, 0, stream,
                   arguments);
  };
}

}  // namespace bench
