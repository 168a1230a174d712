#pragma once

#include <thread>

#include "bench/device/sensor.h"

namespace bench {

/// Reads a sensor around each training pass and, from a thread of its own, a few times a second during it.
class Monitor {
 public:
  /// With a null sensor it does nothing.
  explicit Monitor(std::unique_ptr<Sensor> sensor = nullptr) : sensor_(std::move(sensor)) {}

  void start();
  void stop();

  /// Fills in `result.telemetry`, given its summary, and notes throttling and other processes on the GPU.
  void report(Result& result) const;

  /// Those notes alone.
  std::vector<Note> warnings() const;

 private:
  SensorReading read();

  std::unique_ptr<Sensor> sensor_;
  std::vector<SensorReading> under_load_;
  int64_t most_processes_ = 0;
  Reading energy_at_start_j_;
  Reading energy_j_ = 0.0;
  std::optional<std::chrono::steady_clock::time_point> due_;
  std::jthread sampler_;
};

}  // namespace bench
