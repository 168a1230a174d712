#include "stress.h"

#include <ATen/Parallel.h>
#include <sched.h>

#include <ctime>
#include <mutex>
#include <thread>

#include "backends/backends.h"
#include "base/host/host.h"
#include "base/host/resources.h"
#include "base/interrupt.h"
#include "loads.h"
#include "ops/device/failure.h"

namespace bench {
namespace {

constexpr double kProductsShare = 0.75;  // of the time; the memory has the rest
constexpr double kGpuMemoryShare = 0.9;  // of what is free
constexpr double kHostMemoryShare = 0.7;

/// Counts only the time for which the thread ran. So a quota or another process does not make a core look
/// slow.
class ThreadTimeline : public HostTimeline {
  double now_s() const override {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
  }
};

class Core : public Device {
  std::unique_ptr<Timeline> make_timeline() override { return std::make_unique<ThreadTimeline>(); }
};

HostStress shared_by_cores(const io::CpuUsage& usage, double wall_s, int64_t loaded) {
  const double core_s = wall_s * static_cast<double>(loaded);
  const std::optional<io::EccCounts> ecc = io::memory_errors();
  return {
      .cpus = usage.cores,
      .quota_cores = io::binding_quota(),
      .stolen_share = std::min(1.0, usage.stolen_s / core_s),
      // The kernel counts in hundredths of a second a core, so a little is always in doubt.
      .others_share = std::clamp(
          (usage.busy_s - usage.stolen_s - usage.own_s - 0.02 * static_cast<double>(usage.cores)) / core_s,
          0.0, 1.0),
      .throttled_share = std::min(1.0, usage.throttled_s / core_s),
      .errors = ecc ? std::optional(MemoryErrors{ecc->corrected, ecc->uncorrected}) : std::nullopt};
}

}  // namespace

Stress stress_gpu(Device& device, const c10::Device* peer, const StressTask& task,
                  const AwaitTurn& await_turn) {
  const torch::NoGradGuard no_grad;
  configure_process({.num_workers = 0});
  Stress stress{.machine = describe_machine(device)};
  DeviceStress& found =
      stress.devices.emplace_back(DeviceStress{.device = to_string(task.device),
                                               .kind = stress.machine.gpu.value_or(""),
                                               .precision = task.precision,
                                               .nvlink_bytes_per_s = task.nvlink_bytes_per_s});
  const std::unique_ptr<Sensor> sensor = device.open_sensor();
  for (const DeviceId& other : sensor ? task.others : std::vector<DeviceId>())
    found.paths.emplace_back(sensor->path_to(device.address_of(other.gpus.at(0))).value_or(GpuPath())).to =
        to_string(other);
  const auto part = [&](Turn turn, const Step& load) {
    if (sensor) found.condition = sensor->condition();
    if (stress.failure || interrupts() > 0) return;
    await_turn(turn, stress);
    try {
      if (interrupts() == 0) load();
    } catch (const std::exception& error) {
      stress.failure = failure_text(error);
    }
  };
  if (sensor) found.processes = sensor->read().processes;
  part(Turn::alone, [&] { copy_in(device, sensor.get(), task, found); });
  part(Turn::together, [&] {
    repeat_products(device, sensor.get(), task, kProductsShare * task.seconds, found);
    found.offered_bytes =
        static_cast<int64_t>(kGpuMemoryShare * static_cast<double>(device.release_memory().value()));
    test_memory(device, task, (1 - kProductsShare) * task.seconds, INFINITY, found);
    device.release_memory();
  });
  // Last, since this process then counts among the peer's.
  if (peer != nullptr && !stress.failure) {
    found.peer = to_string(*task.peer);
    part(Turn::alone, [&] { copy_to_peer(device, *peer, task, found); });
  }
  if (sensor) found.condition = sensor->condition();
  return stress;
}

Stress stress_cores(const StressTask& task) {
  const std::vector<io::Core> cores = io::physical_cores();
  configure_process({.num_workers = 0});
  io::check_threads(std::ssize(cores));
  Stress stress{.machine = describe_machine(Core())};
  stress.devices.resize(cores.size());
  const double bytes = kHostMemoryShare * static_cast<double>(io::available_bytes());
  std::mutex failing;
  const auto load = [&](const io::Core& which, DeviceStress& found) {
    // LLVM's OpenMP sets a thread's affinity when it first meets it, so that has to come before.
    at::init_num_threads();
    torch::ones({task.side, task.side}).mm(torch::ones({task.side, task.side}));
    io::bind_to(which.cpu);
    const torch::NoGradGuard no_grad;
    Core core;
    found = {.device = fmt::format("core {}", which.cpu),
             .kind = which.kind,
             .precision = task.precision,
             .offered_bytes = static_cast<int64_t>(bytes) / std::ssize(cores)};
    try {
      repeat_products(core, nullptr, task, kProductsShare * task.seconds, found);
      // The first touch of a page is slow, and two passes have to follow.
      const double memory_s = (1 - kProductsShare) * task.seconds;
      test_memory(core, task, memory_s, memory_s * 0.6, found);
      if (sched_getcpu() != which.cpu) throw std::runtime_error("its thread could not be kept on it");
    } catch (const std::exception& error) {
      const std::scoped_lock lock(failing);
      stress.failure = found.device + ": " + failure_text(error);
    }
  };
  const io::CpuUsage before = io::cpu_usage();
  const double began_s = steady_s();
  std::vector<std::jthread> threads;
  threads.reserve(cores.size());
  for (size_t i = 0; i < cores.size(); ++i) threads.emplace_back(load, cores[i], std::ref(stress.devices[i]));
  threads.clear();
  stress.host = shared_by_cores(io::cpu_usage().since(before), steady_s() - began_s, std::ssize(cores));
  return stress;
}

}  // namespace bench
