// NVML comes with the driver, so it is loaded at run time, and any function may be missing or refuse.
#include <dlfcn.h>
#include <nvml.h>

#include <algorithm>
#include <array>

#include "backends/cuda/nvml_sensor.h"
#include "bench/base/scoped.h"
#include "bench/device/sensor.h"

// Newer headers deprecate functions that older drivers have no replacement for.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

// A function's name and, from the header, its type.
#define BENCH_NVML(function) find<decltype(function)>(#function)

namespace bench {
namespace {

constexpr std::array<std::pair<unsigned long long, const char*>, 5> kThrottleReasons = {{
    {nvmlClocksThrottleReasonSwPowerCap, "power_cap"},
    {nvmlClocksThrottleReasonHwSlowdown, "hardware_slowdown"},
    {nvmlClocksThrottleReasonSwThermalSlowdown, "thermal"},
    {nvmlClocksThrottleReasonHwThermalSlowdown, "hardware_thermal"},
    {nvmlClocksThrottleReasonHwPowerBrakeSlowdown, "power_brake"},
}};

class Nvml : public Sensor, Uncopyable {
 public:
  Nvml(const std::string& pci_bus_id, const std::string& library)
      : library_(dlopen(library.c_str(), RTLD_NOW), dlclose) {
    started_ = succeeds(BENCH_NVML(nvmlInit_v2));
    // By PCI id, since NVML numbers GPUs otherwise than CUDA does.
    found_ = started_ && succeeds(BENCH_NVML(nvmlDeviceGetHandleByPciBusId_v2), pci_bus_id.c_str(), &gpu_);
  }
  ~Nvml() override {
    if (started_) succeeds(BENCH_NVML(nvmlShutdown));
  }

  bool found() const { return found_; }
  std::string name() const override { return "NVML"; }
  double energy_period_s() const override { return 0.1; }

  SensorReading read() override {
    return {.energy_j = value<unsigned long long>(1e-3, BENCH_NVML(nvmlDeviceGetTotalEnergyConsumption)),
            .power_w = value<unsigned>(1e-3, BENCH_NVML(nvmlDeviceGetPowerUsage)),
            .clock_mhz = value<unsigned>(1, BENCH_NVML(nvmlDeviceGetClockInfo), NVML_CLOCK_SM),
            .memory_clock_mhz = value<unsigned>(1, BENCH_NVML(nvmlDeviceGetClockInfo), NVML_CLOCK_MEM),
            .temperature_c = value<unsigned>(1, BENCH_NVML(nvmlDeviceGetTemperature), NVML_TEMPERATURE_GPU),
            .throttle_reasons = throttle_reasons(),
            .processes = processes()};
  }

  GpuCondition condition() override {
    const std::optional<std::vector<unsigned>> nvlinks = active_nvlinks(gpu_);
    return {
        .errors = memory_errors(),
        .rows = remapped_rows(),
        .power_limit_w = value<unsigned>(1e-3, BENCH_NVML(nvmlDeviceGetEnforcedPowerLimit)),
        .default_power_limit_w = value<unsigned>(1e-3, BENCH_NVML(nvmlDeviceGetPowerManagementDefaultLimit)),
        .mig = mig(),
        .link =
            link(BENCH_NVML(nvmlDeviceGetCurrPcieLinkGeneration), BENCH_NVML(nvmlDeviceGetCurrPcieLinkWidth)),
        .max_link =
            link(BENCH_NVML(nvmlDeviceGetMaxPcieLinkGeneration), BENCH_NVML(nvmlDeviceGetMaxPcieLinkWidth)),
        .nvlinks = nvlinks ? std::optional(std::ssize(*nvlinks)) : std::nullopt};
  }

  std::optional<GpuPath> path_to(const std::string& address) override {
    nvmlDevice_t other{};
    if (!succeeds(BENCH_NVML(nvmlDeviceGetHandleByPciBusId_v2), address.c_str(), &other)) return std::nullopt;
    const int64_t switched = std::min(nvlinks_to_switches(gpu_), nvlinks_to_switches(other));
    return GpuPath{.nvlinks = switched > 0 ? switched : nvlinks_to(other),
                   .switched = switched > 0,
                   .route = route_to(other),
                   .peer_access = peer_access_to(other)};
  }

 private:
  template <class Function>
  Function* find(const char* name) const {
    return library_ ? reinterpret_cast<Function*>(dlsym(library_.get(), name)) : nullptr;
  }

  template <class Function, class... Arguments>
  static bool succeeds(Function* function, Arguments... arguments) {
    return function != nullptr && function(arguments...) == NVML_SUCCESS;
  }

  template <class Raw, class Function, class... Arguments>
  Reading value(double unit, Function* function, Arguments... arguments) const {
    Raw raw = 0;
    return succeeds(function, gpu_, arguments..., &raw) ? Reading(unit * static_cast<double>(raw))
                                                        : std::nullopt;
  }

  std::optional<std::vector<std::string>> throttle_reasons() const {
    unsigned long long bits = 0;
    if (!succeeds(BENCH_NVML(nvmlDeviceGetCurrentClocksEventReasons), gpu_, &bits) &&
        !succeeds(BENCH_NVML(nvmlDeviceGetCurrentClocksThrottleReasons), gpu_, &bits)) {
      return std::nullopt;
    }
    std::vector<std::string> reasons;
    for (const auto& [bit, reason] : kThrottleReasons) {
      if ((bits & bit) != 0) reasons.emplace_back(reason);
    }
    return reasons;
  }

  /// Only the count, since in a container the process ids may be the host's.
  std::optional<int64_t> processes() const {
    std::array<nvmlProcessInfo_t, 128> list{};
    unsigned count = list.size() / 2;  // some drivers' entries are larger than the header's
    auto* function = BENCH_NVML(nvmlDeviceGetComputeRunningProcesses_v3);
    const nvmlReturn_t status =
        function != nullptr ? function(gpu_, &count, list.data()) : NVML_ERROR_UNKNOWN;
    if (status != NVML_SUCCESS && status != NVML_ERROR_INSUFFICIENT_SIZE) return std::nullopt;
    return count;
  }

  std::optional<MemoryErrors> memory_errors() const {
    const auto count = [&](nvmlMemoryErrorType_t type, nvmlEccCounterType_t counter) {
      unsigned long long errors = 0;
      return succeeds(BENCH_NVML(nvmlDeviceGetTotalEccErrors), gpu_, type, counter, &errors)
                 ? std::optional(static_cast<int64_t>(errors))
                 : std::nullopt;
    };
    const auto corrected = count(NVML_MEMORY_ERROR_TYPE_CORRECTED, NVML_VOLATILE_ECC);
    const auto uncorrected = count(NVML_MEMORY_ERROR_TYPE_UNCORRECTED, NVML_VOLATILE_ECC);
    if (!corrected || !uncorrected) return std::nullopt;
    return MemoryErrors{*corrected, *uncorrected,
                        count(NVML_MEMORY_ERROR_TYPE_UNCORRECTED, NVML_AGGREGATE_ECC)};
  }

  std::optional<RemappedRows> remapped_rows() const {
    unsigned corrected = 0;
    unsigned uncorrected = 0;
    unsigned pending = 0;
    unsigned failed = 0;
    if (!succeeds(BENCH_NVML(nvmlDeviceGetRemappedRows), gpu_, &corrected, &uncorrected, &pending, &failed))
      return std::nullopt;
    return RemappedRows{corrected, uncorrected, pending != 0, failed != 0};
  }

  std::optional<bool> mig() const {
    unsigned current = 0;
    unsigned pending = 0;
    auto* function = BENCH_NVML(nvmlDeviceGetMigMode);
    const nvmlReturn_t status = function != nullptr ? function(gpu_, &current, &pending) : NVML_ERROR_UNKNOWN;
    if (status == NVML_ERROR_NOT_SUPPORTED) return false;  // this GPU cannot be divided
    if (status != NVML_SUCCESS) return std::nullopt;
    return current == NVML_DEVICE_MIG_ENABLE || pending == NVML_DEVICE_MIG_ENABLE;
  }

  template <class Function>
  std::optional<PcieLink> link(Function* generation, Function* width) const {
    const PcieLink found{static_cast<int64_t>(value<unsigned>(1, generation).value_or(0)),
                         static_cast<int64_t>(value<unsigned>(1, width).value_or(0))};
    return found.generation > 0 && found.width > 0 ? std::optional(found) : std::nullopt;
  }

  /// Their numbers. None if the driver answers for no link, as for a GPU that has none.
  std::optional<std::vector<unsigned>> active_nvlinks(nvmlDevice_t gpu) const {
    constexpr unsigned kMostLinks = 36;  // newer GPUs have more than the header allows for
    std::optional<std::vector<unsigned>> active;
    for (unsigned number = 0; number < kMostLinks; ++number) {
      nvmlEnableState_t state{};
      if (!succeeds(BENCH_NVML(nvmlDeviceGetNvLinkState), gpu, number, &state)) continue;
      if (!active) active.emplace();
      if (state == NVML_FEATURE_ENABLED) active->push_back(number);
    }
    return active;
  }

  /// As in NCCL, a link whose far end has no address goes to a switch that a virtual machine hides.
  int64_t nvlinks_to_switches(nvmlDevice_t gpu) const {
    return std::ranges::count_if(active_nvlinks(gpu).value_or(std::vector<unsigned>()), [&](unsigned number) {
      nvmlIntNvLinkDeviceType_t type = NVML_NVLINK_DEVICE_TYPE_UNKNOWN;
      succeeds(BENCH_NVML(nvmlDeviceGetNvLinkRemoteDeviceType), gpu, number, &type);
      if (type != NVML_NVLINK_DEVICE_TYPE_UNKNOWN) return type == NVML_NVLINK_DEVICE_TYPE_SWITCH;
      nvmlPciInfo_t end{};
      return !succeeds(BENCH_NVML(nvmlDeviceGetNvLinkRemotePciInfo_v2), gpu, number, &end) || end.bus >= 0xff;
    });
  }

  int64_t nvlinks_to(nvmlDevice_t other) const {
    return std::ranges::count_if(
        active_nvlinks(gpu_).value_or(std::vector<unsigned>()), [&](unsigned number) {
          nvmlPciInfo_t end{};
          nvmlDevice_t found{};
          return succeeds(BENCH_NVML(nvmlDeviceGetNvLinkRemotePciInfo_v2), gpu_, number, &end) &&
                 succeeds(BENCH_NVML(nvmlDeviceGetHandleByPciBusId_v2), end.busId, &found) && found == other;
        });
  }

  std::string route_to(nvmlDevice_t other) const {
    nvmlGpuTopologyLevel_t level{};
    if (!succeeds(BENCH_NVML(nvmlDeviceGetTopologyCommonAncestor), gpu_, other, &level)) return "";
    return level <= NVML_TOPOLOGY_MULTIPLE ? "through a switch"
           : level <= NVML_TOPOLOGY_NODE   ? "through the CPU"
                                           : "across sockets";
  }

  std::string peer_access_to(nvmlDevice_t other) const {
    nvmlGpuP2PStatus_t status{};
    if (!succeeds(BENCH_NVML(nvmlDeviceGetP2PStatus), gpu_, other, NVML_P2P_CAPS_INDEX_READ, &status) ||
        status == NVML_P2P_STATUS_UNKNOWN)
      return "";
    return status == NVML_P2P_STATUS_OK                   ? "on"
           : status == NVML_P2P_STATUS_DISABLED_BY_REGKEY ? "off"
                                                          : "unsupported";
  }

  std::unique_ptr<void, int (*)(void*)> library_;
  nvmlDevice_t gpu_{};
  bool started_ = false;
  bool found_ = false;
};

}  // namespace

std::unique_ptr<Sensor> open_nvml(const std::string& pci_bus_id, const std::string& library) {
  auto sensor = std::make_unique<Nvml>(pci_bus_id, library);
  return sensor->found() ? std::move(sensor) : nullptr;
}

}  // namespace bench
