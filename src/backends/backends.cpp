#include "backends.h"

#include <torch/version.h>

#include "backends/cpu/rapl.h"
#include "backends/cuda/cuda.h"
#include "backends/ranks/ranks.h"
#include "versions.h"

namespace bench {
namespace {

struct CpuDevice : Device {
  std::unique_ptr<Sensor> open_sensor() const override { return open_rapl(); }
};

}  // namespace

std::unique_ptr<Device> open_device(const DeviceId& id) {
  if (id.is_cpu()) return std::make_unique<CpuDevice>();
  return std::unique_ptr<Device>(new_cuda_device(id.gpus.empty() ? 0 : static_cast<int>(id.gpus[0])));
}

Libraries device_libraries() {
  Libraries libraries = cuda_libraries();
  libraries.insert(libraries.begin(), {"LibTorch", TORCH_VERSION});
  libraries.emplace_back("MPI", mpi_version());
  return libraries;
}

}  // namespace bench
