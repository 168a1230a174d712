#include "bench/measure/monitor.h"

#include <condition_variable>
#include <mutex>
#include <set>

#include "base/stats/summary.h"
#include "bench/base/text.h"

namespace bench {
namespace {

constexpr std::chrono::milliseconds kPeriod(250);

/// Energy counters move only every 20 to 100 ms.
constexpr double kLeastSecondsPerPass = 1;
/// In all, so that one period more or less is at most 2.5%.
constexpr double kLeastPeriods = 40;

Reading quantile_of(const std::vector<SensorReading>& readings, Reading SensorReading::* member,
                    double fraction) {
  std::vector<double> values;
  for (const SensorReading& reading : readings) {
    if (reading.*member) values.push_back(*(reading.*member));
  }
  return values.empty() ? Reading() : stats::quantile(values, fraction);
}

/// None if the sensor cannot tell.
std::optional<std::vector<std::string>> throttle_reasons(const std::vector<SensorReading>& readings) {
  std::set<std::string> reasons;
  bool known = false;
  for (const SensorReading& reading : readings) {
    if (!reading.throttle_reasons) continue;
    reasons.insert(reading.throttle_reasons->begin(), reading.throttle_reasons->end());
    known = true;
  }
  return known ? std::optional(std::vector(reasons.begin(), reasons.end())) : std::nullopt;
}

}  // namespace

SensorReading Monitor::read() {
  SensorReading reading = sensor_->read();
  most_processes_ = std::max(most_processes_, reading.processes.value_or(0));
  return reading;
}

void Monitor::start() {
  if (!sensor_) return;
  energy_at_start_j_ = read().energy_j;
  if (!due_) due_ = std::chrono::steady_clock::now() + kPeriod;
  sampler_ = std::jthread([this](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any alarm;
    // The deadline outlives the pass, so that a run of many short passes is sampled too.
    while (!alarm.wait_until(lock, stop, *due_, [&] { return stop.stop_requested(); })) {
      under_load_.push_back(read());
      due_ = std::chrono::steady_clock::now() + kPeriod;
    }
  });
}

void Monitor::stop() {
  if (!sensor_) return;
  sampler_ = {};
  const Reading now_j = read().energy_j;
  const bool known = energy_j_ && now_j && energy_at_start_j_ && *now_j >= *energy_at_start_j_;
  energy_j_ = known ? Reading(*energy_j_ + *now_j - *energy_at_start_j_) : std::nullopt;
}

void Monitor::report(Result& result) const {
  if (!sensor_ || !result.summary.train_s) return;
  const double train_s = *result.summary.train_s;
  Telemetry& telemetry = result.telemetry;
  telemetry = {.source = sensor_->name(),
               .power_w = quantile_of(under_load_, &SensorReading::power_w, 0.5),
               .clock_mhz = quantile_of(under_load_, &SensorReading::clock_mhz, 0.5),
               .memory_clock_mhz = quantile_of(under_load_, &SensorReading::memory_clock_mhz, 0.5),
               .temperature_c = quantile_of(under_load_, &SensorReading::temperature_c, 1)};
  if (train_s < 2) telemetry.power_w.reset();  // it may be a mean over the last second, idle time and all
  const double least_s = std::max(kLeastSecondsPerPass * static_cast<double>(result.epochs.size()),
                                  kLeastPeriods * sensor_->energy_period_s());
  if (energy_j_ > 0.0 && train_s >= least_s) {
    telemetry.energy_j = energy_j_;
    telemetry.joules_per_sample = *energy_j_ / static_cast<double>(result.summary.samples);
    telemetry.power_w = *energy_j_ / train_s;
  }

  telemetry.throttle_reasons = throttle_reasons(under_load_);
  for (const Note& note : warnings()) result.notes.push_back(note);
  // A sensor has one GPU's energy, which would be set against all ranks' samples.
  if (result.spec.ranks > 1) telemetry = {};
}

std::vector<Note> Monitor::warnings() const {
  std::vector<Note> notes;
  std::vector<std::string> reasons = throttle_reasons(under_load_).value_or(std::vector<std::string>());
  std::erase(reasons, "power_cap");  // a busy GPU at its power limit is working as designed
  if (!reasons.empty()) {
    add_warning(notes, "gpu_throttled", "the GPU slowed itself down ({}); check its cooling and power supply",
                join(reasons, ", "));
  }
  if (most_processes_ > 1) {
    add_warning(notes, "gpu_shared",
                "{} processes were on the GPU, this one included; stop the others, which nvidia-smi lists, "
                "or choose another --device",
                most_processes_);
  }
  return notes;
}

}  // namespace bench
