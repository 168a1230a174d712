#include <map>
#include <stdexcept>

#include "backends/cuda/kernels/gpu_catalogue.h"
#include "builtins.h"
#include "kernels.cu"  // NOLINT(bugprone-suspicious-include)
#include "shim.h"

namespace bench::shim {
namespace {

using Runner = std::function<void(const std::string& arguments, const Grid& grid, Order order)>;

template <class Arguments>
Runner runner_of(void (*kernel)(Arguments)) {
  static_assert(sizeof(Arguments) <= 4096, "a kernel's parameters are limited to 4 KiB");
  return [kernel](const std::string& bytes, const Grid& grid, Order order) {
    if (bytes.size() != sizeof(Arguments))
      throw std::logic_error("shim: those are another kernel's arguments");
    Arguments arguments;
    std::memcpy(&arguments, bytes.data(), bytes.size());
    run(grid, order, [&] { kernel(arguments); });
  };
}

}  // namespace

void run_kernel(const std::string& name, const std::string& arguments, const Grid& grid, Order order) {
  using namespace gpu;
#define BENCH_RUNNER(...) {kernel_name(#__VA_ARGS__), runner_of(__VA_ARGS__)},
  static const std::map<std::string, Runner> runners = {BENCH_GPU_KERNELS(BENCH_RUNNER)};
  if (!runners.contains(name)) throw std::logic_error("shim: " + name + " is not in the catalogue");
  runners.at(name)(arguments, grid, order);
}

}  // namespace bench::shim
