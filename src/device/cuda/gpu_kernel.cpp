#include <c10/cuda/CUDAException.h>
#include <cuda.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <nvrtc.h>
#include <unistd.h>

#include "bench/core/text.h"
#include "bench/device/cuda.h"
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

constexpr unsigned kBlockThreads = 64;  // small blocks spread a small batch over more of the GPU

void check_nvrtc(nvrtcResult result, const std::string& log = "") {
  if (result != NVRTC_SUCCESS)
    throw Error(Exit::failed, "NVRTC failed: {} {}", nvrtcGetErrorString(result), split(log, '\n')[0]);
}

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

std::string cached_code(const std::string& source, int64_t capability) {
  int major = 0;
  int minor = 0;
  check_nvrtc(nvrtcVersion(&major, &minor));
  const io::Path path =
      io::cache_dir() / "functions" /
      fmt::format("{}-sm{}-{}.{}.cubin", io::sha256(source).substr(0, 24), capability, major, minor);
  if (io::is_there(path)) return io::read_file(path, SIZE_MAX);
  std::string code = compile_for_gpu(source, capability);
  io::make_folders(path.parent_path());
  if (access(path.parent_path().c_str(), W_OK) == 0) io::replace_file(path, code);
  return code;
}

}  // namespace

std::string compile_for_gpu(const std::string& source, int64_t capability) {
  nvrtcProgram program = nullptr;
  check_nvrtc(nvrtcCreateProgram(&program, source.c_str(), "function.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, nvrtcResult (*)(nvrtcProgram*)> release(&program, nvrtcDestroyProgram);
  const std::string architecture = fmt::format("--gpu-architecture=sm_{}", capability);
  const std::array options = {architecture.c_str(), "--disable-warnings"};
  const nvrtcResult compiled = nvrtcCompileProgram(program, options.size(), options.data());
  size_t size = 0;
  check_nvrtc(nvrtcGetProgramLogSize(program, &size));
  std::string text(size, '\0');
  check_nvrtc(nvrtcGetProgramLog(program, text.data()));
  check_nvrtc(compiled, text.substr(0, text.find('\0')));
  check_nvrtc(nvrtcGetCUBINSize(program, &size));
  text.resize(size);
  check_nvrtc(nvrtcGetCUBIN(program, text.data()));
  return text;
}

Kernel load_gpu_kernel(const std::string& source, const std::string& name, int64_t capability,
                       cudaStream_t stream) {
  // The driver may read the code as late as the first launch, and the module lasts as long as the process.
  const auto code = std::make_shared<std::string>(cached_code(source, capability));
  C10_CUDA_CHECK(cudaFree(nullptr));  // makes this GPU's context the thread's
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  BENCH_DRIVER(cuModuleLoadData, &module, code->data());
  BENCH_DRIVER(cuModuleGetFunction, &function, module, name.c_str());
  return [code, function, stream](int64_t threads, void** arguments) {
    const auto blocks = static_cast<unsigned>((threads + kBlockThreads - 1) / kBlockThreads);
    BENCH_DRIVER(cuLaunchKernel, function, blocks, 1U, 1U, kBlockThreads, 1U, 1U, 0U, stream, arguments,
                 nullptr);
  };
}

}  // namespace bench
