// A libnvidia-ml whose signatures the real header checks. With OLD_DRIVER it lacks the newer functions.
// $NVML_FAILS names a function that returns an error. The GPU is sound but for the faults that $NVML_FAULTS
// lists, with commas between.
#include <nvml.h>

#include <cstdlib>
#include <string>
#include <string_view>

namespace {

int started = 0;

nvmlDevice_t the_gpu() { return reinterpret_cast<nvmlDevice_t>(&started); }

// Every other GPU, of which it tells only the links.
int neighbour = 0;
nvmlDevice_t the_neighbour() { return reinterpret_cast<nvmlDevice_t>(&neighbour); }
constexpr std::string_view kNeighbourAddress = "0000:3c:00.0";

bool fails(const char* function) {
  const char* failing = std::getenv("NVML_FAILS");
  return failing != nullptr && std::string_view(failing) == function;
}

bool has(const std::string& fault) {
  const char* faults = std::getenv("NVML_FAULTS");
  return faults != nullptr && ("," + std::string(faults) + ",").find("," + fault + ",") != std::string::npos;
}

int link_reads = 0;

template <class Value>
nvmlReturn_t answer(const char* function, nvmlDevice_t device, Value* place, Value value) {
  if (started == 0) return NVML_ERROR_UNINITIALIZED;
  if (device != the_gpu()) return NVML_ERROR_INVALID_ARGUMENT;
  if (fails(function)) return NVML_ERROR_NOT_SUPPORTED;
  *place = value;
  return NVML_SUCCESS;
}

}  // namespace

extern "C" {

nvmlReturn_t nvmlInit_v2() {
  if (fails(__func__)) return NVML_ERROR_DRIVER_NOT_LOADED;
  ++started;
  link_reads = 0;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown() {
  if (started-- == 0) std::abort();
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char* pci_bus_id, nvmlDevice_t* device) {
  if (std::string_view(pci_bus_id).ends_with(kNeighbourAddress))
    return answer(__func__, the_gpu(), device, the_neighbour());
  return std::string_view(pci_bus_id) == "0000:3b:00.0" ? answer(__func__, the_gpu(), device, the_gpu())
                                                        : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned* power) {
  return answer(__func__, device, power, 350500U);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned* clock) {
  return answer(__func__, device, clock, type == NVML_CLOCK_SM ? 1980U : type == NVML_CLOCK_MEM ? 2619U : 1U);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t /*sensor*/,
                                      unsigned* temp) {
  return answer(__func__, device, temp, 61U);
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type,
                                         nvmlEccCounterType_t counter, unsigned long long* count) {
  if (type == NVML_MEMORY_ERROR_TYPE_CORRECTED) return answer(__func__, device, count, 3ULL);
  return answer(__func__, device, count,
                has("ecc") || (has("old_ecc") && counter == NVML_AGGREGATE_ECC) ? 2ULL : 0);
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned* limit) {
  return answer(__func__, device, limit, has("low_power") ? 500000U : 700000U);
}

nvmlReturn_t nvmlDeviceGetPowerManagementDefaultLimit(nvmlDevice_t device, unsigned* limit) {
  return answer(__func__, device, limit, 700000U);
}

// As an idle link does, it starts slow.
nvmlReturn_t nvmlDeviceGetCurrPcieLinkGeneration(nvmlDevice_t device, unsigned* generation) {
  return answer(__func__, device, generation,
                link_reads++ < 3 || has("first_link") ? 1U
                : has("old_link")                     ? 4U
                                                      : 5U);
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t device, unsigned* width) {
  return answer(__func__, device, width, has("narrow_link") ? 4U : 16U);
}

nvmlReturn_t nvmlDeviceGetMaxPcieLinkGeneration(nvmlDevice_t device, unsigned* generation) {
  return answer(__func__, device, generation, 5U);
}

nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t device, unsigned* width) {
  return answer(__func__, device, width, 16U);
}

// An H100 on a board with NVSwitches. One that is "bridged" is a card with 12 of them joined to its
// neighbour.
nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t* state) {
  if (link >= 18) return NVML_ERROR_INVALID_ARGUMENT;
  const bool down = has("no_nvlinks") || (has("bridged") && link % 6 >= 4) ||
                    (has("lost_nvlink") && device == the_gpu() && link == 3);
  return answer(__func__, the_gpu(), state, down ? NVML_FEATURE_DISABLED : NVML_FEATURE_ENABLED);
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t /*device*/, unsigned /*link*/,
                                                 nvmlPciInfo_t* end) {
  nvmlPciInfo_t info{.bus = 0x3c};
  ("0000" + std::string(kNeighbourAddress)).copy(info.busId, sizeof info.busId - 1);
  return has("bridged") ? answer(__func__, the_gpu(), end, info) : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t device, nvmlDevice_t /*other*/,
                                                 nvmlGpuTopologyLevel_t* level) {
  return answer(__func__, device, level, has("other_socket") ? NVML_TOPOLOGY_SYSTEM : NVML_TOPOLOGY_SINGLE);
}

nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t device, nvmlDevice_t /*other*/,
                                    nvmlGpuP2PCapsIndex_t /*kind*/, nvmlGpuP2PStatus_t* status) {
  return answer(__func__, device, status,
                has("peer_off")  ? NVML_P2P_STATUS_DISABLED_BY_REGKEY
                : has("no_peer") ? NVML_P2P_STATUS_IOH_TOPOLOGY_NOT_SUPPORTED
                                 : NVML_P2P_STATUS_OK);
}

#ifdef OLD_DRIVER
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long* reasons) {
  return answer(__func__, device, reasons, 0x1ULL);  // idle
}
#else
nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t /*device*/, unsigned /*link*/,
                                                 nvmlIntNvLinkDeviceType_t* type) {
  return answer(__func__, the_gpu(), type,
                has("bridged") ? NVML_NVLINK_DEVICE_TYPE_GPU : NVML_NVLINK_DEVICE_TYPE_SWITCH);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long* reasons) {
  return answer(__func__, device, reasons,
                (has("uncapped") ? 0x1ULL : 0x5ULL) | (has("hardware_slowdown") ? 0x8ULL : 0) |
                    (has("thermal") ? 0x20ULL : 0) | (has("hardware_thermal") ? 0x40ULL : 0) |
                    (has("power_brake") ? 0x80ULL : 0));
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* count,
                                                     nvmlProcessInfo_t* list) {
  if (*count < 2) std::abort();
  list[0].pid = 7;
  list[1].pid = 8;
  return answer(__func__, device, count, has("shared") ? 2U : has("hidden") ? 0U : 1U);
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned* corrected, unsigned* uncorrected,
                                       unsigned* pending, unsigned* failed) {
  *uncorrected = has("remapped") ? 4 : 0;
  *pending = has("remap_pending") ? 1 : 0;
  *failed = has("remap_failed") ? 1 : 0;
  return answer(__func__, device, corrected, 1U);
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* current, unsigned* pending) {
  *pending = has("mig") || has("mig_pending") ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE;
  return answer<unsigned>(__func__, device, current,
                          has("mig") ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE);
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long* energy) {
  return answer(__func__, device, energy, 5'000'000'000ULL);
}
#endif
}
