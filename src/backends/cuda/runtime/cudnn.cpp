// Which cuDNN runs.
#include <ATen/detail/CUDAHooksInterface.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <climits>
#include <filesystem>

#include "base/environment.h"
#include "bench/base/error.h"
#include "libraries.h"

namespace bench {
namespace {

// cuDNN numbers 9.19.1 as 91901.
int64_t major_of(int64_t version) { return version / 10000; }
int64_t minor_of(int64_t version) { return version % 10000 / 100; }
std::string cudnn_text(int64_t version) {
  return fmt::format("{}.{}.{}", major_of(version), minor_of(version), version % 100);
}

/// libcudnn only opens its parts, by name, and for that LD_LIBRARY_PATH comes before its own folder. So a
/// system's cuDNN would replace them, unless they are already loaded.
void load_parts(const std::string& prefix) {
  const std::string suffix = fmt::format(".so.{}", major_of(at::detail::getCUDAHooks().versionCuDNN()));
  void* cudnn = dlopen(("libcudnn" + suffix).c_str(), RTLD_LAZY | RTLD_NOLOAD);
  std::array<char, PATH_MAX> folder{};
  if (cudnn == nullptr || dlinfo(cudnn, RTLD_DI_ORIGIN, folder.data()) != 0) return;  // it is linked in
  std::error_code unreadable;
  for (const auto& file : std::filesystem::directory_iterator(folder.data(), unreadable)) {
    const std::string name = file.path().filename();
    if (name.starts_with(prefix) && name.ends_with(suffix)) dlopen(file.path().c_str(), RTLD_LAZY);
  }
}

int64_t running_cudnn() {
  load_parts("libcudnn_graph");  // which answers
  return at::detail::getCUDAHooks().versionRuntimeCuDNN();
}

}  // namespace

std::optional<std::string> cudnn_version() {
  return at::detail::getCUDAHooks().hasCuDNN() ? std::optional(cudnn_text(running_cudnn())) : std::nullopt;
}

void load_cudnn(const Gpu& gpu) {
  if (!at::detail::getCUDAHooks().hasCuDNN()) return;
  const int64_t running = running_cudnn();
  load_parts("libcudnn_ops");  // others are linked to it
  load_parts("libcudnn_");

  if (variable("PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK") == "1") return;
  const int64_t wanted = at::detail::getCUDAHooks().versionCuDNN();
  if (major_of(running) != major_of(wanted) || minor_of(running) < minor_of(wanted)) {
    throw Error(
        "this LibTorch was built for cuDNN {}, but {} is loaded; install the cuDNN that PyTorch asks for, "
        "and take any other out of LD_LIBRARY_PATH and LD_PRELOAD",
        cudnn_text(wanted), cudnn_text(running));
  }
  constexpr int64_t kFirstWithoutVolta = 91100;
  constexpr int64_t kTuring = 75;
  if (running >= kFirstWithoutVolta && gpu.capability < kTuring) {
    throw Error("cuDNN {} has no kernels for the {} (sm_{}); use a PyTorch whose cuDNN is older than 9.11",
                cudnn_text(running), gpu.name, gpu.capability);
  }
}

}  // namespace bench
