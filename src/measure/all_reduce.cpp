#include "all_reduce.h"

#include "backends/backends.h"
#include "base/stats/summary.h"
#include "bench/device/device.h"

namespace bench {
namespace {

constexpr int64_t kUsualBytes = int64_t{32} << 20;  // about one bucket of gradients

class SumTimer {
 public:
  SumTimer(Reducer& reducer, Device& device, Group& group)
      : reducer_(reducer), device_(device), group_(group) {}

  std::string library() const { return reducer_.library(); }

  void check_a_sum() {
    const int64_t ranks = group_.shard().ranks;
    const torch::Tensor zeros = zeros_of(kUsualBytes);
    const torch::Tensor numbers = zeros + (group_.shard().rank + 1);
    seconds_for(numbers, 1);
    const int64_t sum = ranks * (ranks + 1) / 2;
    if (!torch::equal(numbers, zeros + sum))
      throw Error(Exit::failed, "{} gave a wrong sum; do not train on these devices together", library());
  }

  /// The same on all ranks, since they must make the same calls.
  double median_s(int64_t bytes) {
    const torch::Tensor values = zeros_of(bytes);
    seconds_for(values, 1);  // NCCL connects when it first needs an algorithm
    const double rough_s = seconds_for(values, 1);
    const auto sums = static_cast<int>(std::clamp(0.02 / rough_s, 1.0, 50.0));
    std::vector<double> seconds(static_cast<size_t>(std::clamp(1 / rough_s, 2.0, 9.0)));
    for (double& one : seconds) one = seconds_for(values, sums);
    return stats::median(seconds);
  }

  double best_s(int64_t bytes) {
    const torch::Tensor values = zeros_of(bytes);
    return std::min({seconds_for(values, 1), seconds_for(values, 1), seconds_for(values, 1)});
  }

  BusRate bus_rate(int64_t bytes, double seconds) const {
    return {bytes,
            bus_bytes(Collective::all_reduce, static_cast<double>(bytes), group_.shard().ranks) / seconds};
  }

 private:
  torch::Tensor zeros_of(int64_t bytes) const { return torch::zeros({bytes / 4}, device_.handle()); }

  /// For each of so many in a row. As in nccl-tests, it is the mean over the ranks.
  double seconds_for(const torch::Tensor& values, int sums) {
    device_.synchronize();
    group_.any(false);
    const double began_s = steady_s();
    for (int sum = 0; sum < sums; ++sum) {
      reducer_.start(Collective::all_reduce, values);
      reducer_.finish();
    }
    device_.synchronize();
    double total_s = (steady_s() - began_s) / sums;
    group_.sum({&total_s, 1});
    return total_s / static_cast<double>(group_.shard().ranks);
  }

  Reducer& reducer_;
  Device& device_;
  Group& group_;
};

}  // namespace

AllReduce measure_all_reduce(Device& device, Group& group) {
  constexpr double kLongSeconds = 0.25;
  configure_process({});
  const std::unique_ptr<Reducer> reducer = device.open_reducer(group);
  SumTimer timer(*reducer, device, group);
  timer.check_a_sum();
  AllReduce sums{timer.library(), group.shard().ranks, timer.median_s(4)};
  // A larger size must leave room on every GPU, whatever else is on it.
  const int64_t room = device.release_memory().value_or(2 * kUsualBytes) / 2;
  for (const int64_t kibibytes : {64, 1 << 10, 8 << 10, 32 << 10, 256 << 10, 1 << 20}) {
    const int64_t bytes = kibibytes << 10;
    if (group.any(bytes > std::max(room, kUsualBytes))) break;
    const double seconds = timer.median_s(bytes);
    sums.by_size.push_back(timer.bus_rate(bytes, seconds));
    if (bytes == kUsualBytes) sums.bytes_per_s = static_cast<double>(bytes) / seconds;
    if (group.any(bytes >= kUsualBytes && seconds > kLongSeconds)) break;
  }
  return sums;
}

double measure_bus_rate(Device& device, Group& group) {
  const std::unique_ptr<Reducer> reducer = device.open_reducer(group);
  SumTimer timer(*reducer, device, group);
  const int64_t bytes = device.handle().is_cpu() ? kUsualBytes / 4 : 8 * kUsualBytes;
  return timer.bus_rate(bytes, timer.median_s(bytes)).bytes_per_s;
}

double quick_bus_rate(Reducer& reducer, Device& device, Group& group) {
  SumTimer timer(reducer, device, group);
  const int64_t bytes = device.handle().is_cpu() ? kUsualBytes / 4 : kUsualBytes;
  return timer.bus_rate(bytes, timer.best_s(bytes)).bytes_per_s;
}

}  // namespace bench
