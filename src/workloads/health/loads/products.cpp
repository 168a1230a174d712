// The same product on the same device and stream gives the same bits every time, so any difference is a
// fault.
#include <map>

#include "base/interrupt.h"
#include "base/stats/summary.h"
#include "loads.h"
#include "ops/torch_settings.h"

namespace bench {
namespace {

/// Are timed together, and then compared. The device multiplies for about nine tenths of the time.
constexpr int kProductsInBatch = 8;
constexpr double kSensorSeconds = 0.25;

/// A device that is always wrong in the same way agrees with itself. So the first product C is held to A (B
/// x), for a random x, which takes other instructions and a tiny part of the time (Freivalds' check).
double error_of(const torch::Tensor& product, const torch::Tensor& a, const torch::Tensor& b) {
  const torch::Tensor x = torch::randn({a.size(0), 1}).to(a.device());
  const torch::Tensor expected = a.to(torch::kFloat).mm(b.to(torch::kFloat).mm(x)).cpu();
  const torch::Tensor seen = product.to(torch::kFloat).mm(x).cpu();
  const auto error = ((seen - expected).abs().max() / expected.square().mean().sqrt()).item<double>();
  return std::isfinite(error) ? error : 1;
}

class Readings {
 public:
  void add(const SensorReading& reading, DeviceStress& found) {
    found.temperature_c = std::max(found.temperature_c, reading.temperature_c);
    found.processes = std::max(found.processes, reading.processes);
    if (!reading.throttle_reasons) return;
    ++count_;
    for (const std::string& reason : *reading.throttle_reasons) ++by_reason_[reason];
    found.throttling.emplace();
    for (const auto& [reason, seen] : by_reason_) found.throttling->push_back({reason, seen / count_});
  }

 private:
  double count_ = 0;
  std::map<std::string, double> by_reason_;
};

}  // namespace

void repeat_products(Device& device, Sensor* sensor, const StressTask& task, double seconds,
                     DeviceStress& found) {
  const auto type = autocast_for(task.precision).value_or(torch::kFloat);
  const torch::Tensor a =
      torch::randn({task.side, task.side}).to(device.handle(), type);  // zeros draw less power
  const torch::Tensor b = a.clone();
  const torch::Tensor first = torch::mm(a, b);
  found.product_error = error_of(first, a, b);
  std::array<torch::Tensor, kProductsInBatch> results;
  for (torch::Tensor& result : results) result = torch::empty_like(first);

  const double flops = kProductsInBatch * 2 * std::pow(static_cast<double>(task.side), 3);
  const std::unique_ptr<Timeline> timeline = device.make_timeline();
  const double began_s = timeline->wall_s();
  double next_reading_s = began_s;
  Readings readings;
  std::vector<double> rates;
  do {
    for (const torch::Tensor& result : results) result.zero_();  // or one that was never written would pass
    timeline->reset(2);
    const Timeline::Mark queued = timeline->mark();
    for (torch::Tensor& result : results) torch::mm_out(result, a, b);
    const Timeline::Mark done = timeline->mark();
    if (sensor != nullptr && timeline->wall_s() >= next_reading_s) {  // while the device works
      readings.add(sensor->read(), found);
      next_reading_s = timeline->wall_s() + kSensorSeconds;
    }
    timeline->synchronize();
    rates.push_back(flops / timeline->seconds(queued, done));
    for (const torch::Tensor& result : results) compare_bits(result, first, found.products);
  } while (timeline->wall_s() - began_s < seconds && interrupts() == 0);

  // A core's other hyper-thread may be a stranger's, and slows it now and then by a third.
  const double typical = device.runs_host_kernels() ? 0.9 : 0.5;
  found.best_flops_per_s = stats::quantile(rates, 0.9);
  found.hot_flops_per_s = stats::quantile(std::span(rates).last((rates.size() + 3) / 4), typical);
  if (rates.size() >= 10)
    found.start_flops_per_s = stats::quantile(std::span(rates).first(rates.size() / 10), typical);
}

}  // namespace bench
