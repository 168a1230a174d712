#include <gmock/gmock.h>

#include "backends/cuda/nvml_sensor.h"
#include "bench/device/sensor.h"

namespace bench {
namespace {

class Nvml : public testing::Test {
 protected:
  Nvml() { setenv("NVML_FAULTS", "shared,hardware_thermal", 1); }
  ~Nvml() override { unsetenv("NVML_FAILS"); }
  static std::unique_ptr<Sensor> open(const char* library = NVML_NEW) {
    return open_nvml("0000:3b:00.0", library);
  }
};

TEST_F(Nvml, ReadsEverythingInItsUnit) {
  const SensorReading reading = open()->read();
  EXPECT_EQ(reading.energy_j, 5e6);
  EXPECT_EQ(open()->energy_period_s(), 0.1);
  EXPECT_DOUBLE_EQ(*reading.power_w, 350.5);
  EXPECT_EQ(reading.clock_mhz, 1980);
  EXPECT_EQ(reading.memory_clock_mhz, 2619);
  EXPECT_EQ(reading.temperature_c, 61);
  EXPECT_EQ(reading.processes, 2);
  EXPECT_THAT(*reading.throttle_reasons, testing::ElementsAre("power_cap", "hardware_thermal"));
}

TEST_F(Nvml, AnErrorCostsOnlyItsOwnReading) {
  setenv("NVML_FAILS", "nvmlDeviceGetPowerUsage", 1);
  EXPECT_FALSE(open()->read().power_w);
  EXPECT_EQ(open()->read().temperature_c, 61);
  setenv("NVML_FAILS", "nvmlDeviceGetCurrentClocksEventReasons", 1);
  EXPECT_FALSE(open()->read().throttle_reasons);
}

TEST_F(Nvml, AnOldDriverGivesWhatItHas) {
  const SensorReading reading = open(NVML_OLD)->read();
  EXPECT_FALSE(reading.energy_j);
  EXPECT_FALSE(reading.processes);
  EXPECT_EQ(reading.throttle_reasons, std::vector<std::string>());
}

TEST_F(Nvml, TellsHowTwoGpusAreJoined) {
  for (const char* driver : {NVML_NEW, NVML_OLD}) {
    for (const auto& [faults, expected] :
         {std::pair("", "18 true through a switch on"),
          {"lost_nvlink,peer_off", "17 true through a switch off"},
          {"bridged", "12 false through a switch on"},
          {"no_nvlinks,other_socket,no_peer", "0 false across sockets unsupported"}}) {
      setenv("NVML_FAULTS", faults, 1);
      const GpuPath path = open(driver)->path_to("0000:3c:00.0").value();
      EXPECT_EQ(fmt::format("{} {} {} {}", path.nvlinks, path.switched, path.route, path.peer_access),
                expected);
      EXPECT_EQ(open(driver)->condition().nvlinks, path.nvlinks);
    }
  }
  EXPECT_FALSE(open()->path_to("0000:ff:00.0"));
}

TEST_F(Nvml, WithoutLibraryDriverOrGpuThereIsNoSensor) {
  EXPECT_EQ(open("libnot-there.so"), nullptr);
  EXPECT_EQ(open("libm.so.6"), nullptr);
  EXPECT_EQ(open_nvml("0000:ff:00.0", NVML_NEW), nullptr);
  setenv("NVML_FAILS", "nvmlInit_v2", 1);
  EXPECT_EQ(open(), nullptr);
}

}  // namespace
}  // namespace bench
