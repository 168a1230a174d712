// Launches through the runtime, as LibTorch's kernels make them, and through the driver, as bench's and
// Triton's do.
#include <cuda.h>
#include <cxxabi.h>
#include <dlfcn.h>

#include <map>
#include <memory>
#include <tuple>

#include "dry_gpu.h"

struct CUfunc_st {
  std::string name;
  unsigned shared_bytes = 48U << 10U;  // until it asks for more
};

namespace bench::dry {
namespace {

using KernelNames = std::map<const void*, const char*>;  // by the address of the host's stub

thread_local std::tuple<dim3, dim3, size_t, cudaStream_t> configuration;  // between <<< and >>>

std::string readable(const char* name) {
  constexpr size_t kLongest = 300;
  const std::unique_ptr<char, void (*)(void*)> text(abi::__cxa_demangle(name, nullptr, nullptr, nullptr),
                                                    std::free);
  return std::string(text ? text.get() : name).substr(0, kLongest);
}

const char* name_of(const void* stub) {
  const auto lock = locked();
  const auto found = global<KernelNames>().find(stub);
  return found != global<KernelNames>().end() ? found->second : "unregistered";
}

int succeed() { return 0; }

}  // namespace

cudaError_t launch(const char* name, dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream) {
  const uint64_t blocks = uint64_t{grid.x} * grid.y * grid.z;
  const uint64_t threads = uint64_t{block.x} * block.y * block.z;
  if (blocks == 0 || grid.x > INT32_MAX || grid.y > 65535 || grid.z > 65535 || threads == 0 ||
      threads > 1024 || block.z > 64)
    return broken("a launch of a shape that no GPU takes: " + readable(name), cudaErrorInvalidConfiguration);
  if (shared_bytes > static_cast<size_t>(hardware().shared_bytes))
    return broken("more shared memory than this GPU has: " + readable(name), cudaErrorInvalidValue);
  if (!is_capturing() && !logs_all()) return enqueue_kernel(stream, name);  // demangling is slow
  return enqueue_kernel(
      stream, readable(name) + " <<<" + std::to_string(blocks) + ", " + std::to_string(threads) + ">>>");
}

}  // namespace bench::dry

using namespace bench::dry;

// What nvcc's host code calls.
// clang-format off
DRY_DEFINE(__cudaRegisterFunction, (void** /*binary*/, const void* stub, char* /*symbol*/, const char* name),
  const auto lock = locked();
  global<KernelNames>()[stub] = name;
  return 0;)
DRY_DEFINE(__cudaGetKernel, (const void** kernel, const void* stub),
  *kernel = stub;
  return 0;)
DRY_DEFINE(__cudaPushCallConfiguration, (dim3 grid, dim3 block, size_t bytes, cudaStream_t stream),
  configuration = {grid, block, bytes, stream};
  return 0;)
DRY_DEFINE(__cudaPopCallConfiguration, (dim3* grid, dim3* block, size_t* bytes, cudaStream_t* stream),
  std::tie(*grid, *block, *bytes, *stream) = configuration;
  return 0;)
DRY_DEFINE(__cudaLaunchKernel,
  (const void* stub, dim3 grid, dim3 block, void** /*arguments*/, size_t bytes, cudaStream_t stream),
  return launch(name_of(stub), grid, block, bytes, stream);)
// clang-format on
extern "C" void* register_binary() __asm__("__cudaRegisterFatBinary");
void* register_binary() { return new_handle(); }
DRY_IGNORED(__cudaRegisterFatBinaryEnd)
DRY_IGNORED(__cudaUnregisterFatBinary)
DRY_IGNORED(__cudaRegisterVar)

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** /*arguments*/, size_t bytes,
                             cudaStream_t stream) {
  return launch(name_of(stub), grid, block, bytes, stream);
}
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* how, const void* stub, void** /*arguments*/) {
  return launch(name_of(stub), how->gridDim, how->blockDim, how->dynamicSmemBytes, how->stream);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*stub*/) {
  const int capability = hardware().capability;
  *attributes = {};
  attributes->maxThreadsPerBlock = 1024;
  attributes->numRegs = 32;
  attributes->ptxVersion = attributes->binaryVersion =
      capability == 89 ? 86 : capability;  // as PyTorch is built
  return cudaSuccess;
}
DRY_IGNORED(cudaFuncSetAttribute)
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* /*stub*/,
                                                                   int /*threads*/, size_t /*bytes*/,
                                                                   unsigned /*flags*/) {
  *blocks = 2;
  return cudaSuccess;
}

// The driver.

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned /*version*/,
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* status) {
  *function = dlsym(RTLD_DEFAULT, name);
  if (*function == nullptr) *function = reinterpret_cast<void*>(&succeed);
  if (status != nullptr) *status = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}

/// NVRTC then does without the driver's cache.
CUresult cuGetExportTable(const void** /*table*/, const CUuuid* /*id*/) { return CUDA_ERROR_NOT_FOUND; }

CUresult cuCtxGetCurrent(CUcontext* context) {
  static void* const primary = new_handle();
  *context = static_cast<CUcontext>(primary);
  return CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxGetState(CUdevice /*device*/, unsigned* flags, int* active) {
  *flags = 0;
  *active = 1;
  return CUDA_SUCCESS;
}
DRY_IGNORED(cuInit)
DRY_IGNORED(cuCtxSetCurrent)
DRY_IGNORED(cuDevicePrimaryCtxRetain)
DRY_IGNORED(cuCtxGetLimit)
DRY_IGNORED(cuCtxSetLimit)
DRY_IGNORED(cuDeviceGet)
DRY_IGNORED(cuFuncSetCacheConfig)
DRY_CREATES(cuModuleLoad)
DRY_CREATES(cuModuleLoadData)

CUresult cuGetErrorString(CUresult /*error*/, const char** text) {
  *text = "the dry GPU refused it";
  return CUDA_SUCCESS;
}

/// Triton asks only for a pointer's address on the device.
CUresult cuPointerGetAttribute(void* address, CUpointer_attribute /*which*/, CUdeviceptr pointer) {
  *static_cast<CUdeviceptr*>(address) = pointer;
  return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute which, CUfunction /*function*/) {
  *value = which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024
           : which == CU_FUNC_ATTRIBUTE_NUM_REGS            ? 32
                                                            : 0;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule /*module*/, const char* name) {
  *function = new CUfunc_st{name};
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  if (which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) function->shared_bytes = value;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** /*arguments*/, void** /*extra*/) {
  const char* name = function->name.c_str();
  // The two have the same numbers for these errors.
  return static_cast<CUresult>(
      shared_bytes > function->shared_bytes
          ? broken("shared memory that was not asked for: " + readable(name), cudaErrorInvalidValue)
          : launch(name, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream));
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* how, CUfunction function, void** arguments, void** extra) {
  return cuLaunchKernel(function, how->gridDimX, how->gridDimY, how->gridDimZ, how->blockDimX, how->blockDimY,
                        how->blockDimZ, how->sharedMemBytes, how->hStream, arguments, extra);
}
