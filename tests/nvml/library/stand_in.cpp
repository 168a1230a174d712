// A libnvidia-ml whose signatures the real header checks. With OLD_DRIVER it lacks the newer functions.
// $NVML_FAILS names a function that returns an error.
#include <nvml.h>

#include <cstdlib>
#include <string_view>

namespace {

int started = 0;

nvmlDevice_t the_gpu() { return reinterpret_cast<nvmlDevice_t>(&started); }

bool fails(const char* function) {
  const char* failing = std::getenv("NVML_FAILS");
  return failing != nullptr && std::string_view(failing) == function;
}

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
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown() {
  if (started-- == 0) std::abort();
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char* pci_bus_id, nvmlDevice_t* device) {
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

#ifdef OLD_DRIVER
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long* reasons) {
  return answer(__func__, device, reasons, 0x1ULL);  // idle
}
#else
nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long* reasons) {
  return answer(__func__, device, reasons, 0x45ULL);  // idle, at the power cap, and hot
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* count,
                                                     nvmlProcessInfo_t* list) {
  if (*count < 2) std::abort();
  list[0].pid = 7;
  list[1].pid = 8;
  return answer(__func__, device, count, 2U);
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long* energy) {
  return answer(__func__, device, energy, 5'000'000'000ULL);
}
#endif
}
