#include "base/interrupt.h"
#include "base/stats/summary.h"
#include "loads.h"

namespace bench {
namespace {

constexpr int kTries = 9;
constexpr int kCopiesInTry = 4;

/// The median of several tries at copying to where `expected` is, which holds what should arrive. `meanwhile`
/// is called while the copies are queued.
double bytes_per_s(
    Device& device, const torch::Tensor& from, const torch::Tensor& expected, BitCheck& check,
    const Step& meanwhile = [] {}) {
  const std::unique_ptr<Timeline> timeline = device.make_timeline();
  const torch::Tensor to = torch::empty_like(expected);
  std::vector<double> seconds;
  do {
    to.zero_();  // a copy between GPUs that does nothing is a known fault
    timeline->reset(2);
    const Timeline::Mark queued = timeline->mark();
    for (int copy = 0; copy < kCopiesInTry; ++copy) to.copy_(from, /*non_blocking=*/true);
    const Timeline::Mark done = timeline->mark();
    meanwhile();
    timeline->synchronize();
    seconds.push_back(timeline->seconds(queued, done));
    compare_bits(to, expected, check);
  } while (seconds.size() < kTries && interrupts() == 0);
  return kCopiesInTry * static_cast<double>(from.nbytes()) / stats::median(seconds);
}

}  // namespace

void copy_in(Device& device, Sensor* sensor, const StressTask& task, DeviceStress& found) {
  const torch::Tensor host =
      device.host_buffer({task.block_bytes / 8}, torch::kLong).copy_(random_bits(task.block_bytes));
  const torch::Tensor there = host.to(device.handle());
  compare_bits(there.cpu(), host, found.copies);
  found.host_bytes_per_s = bytes_per_s(device, host, there, found.copies, [&] {
    const std::optional<PcieLink> link = sensor != nullptr ? sensor->condition().link : std::nullopt;
    if (link && (!found.loaded_link || link->bytes_per_s() > found.loaded_link->bytes_per_s()))
      found.loaded_link = link;
  });
  found.memory_bytes_per_s = 2 * bytes_per_s(device, there, there, found.copies);
}

void copy_to_peer(Device& device, const torch::Device& peer, const StressTask& task, DeviceStress& found) {
  const torch::Tensor host = random_bits(task.block_bytes);
  found.peer_bytes_per_s = bytes_per_s(device, host.to(device.handle()), host.to(peer), found.peer_copies);
}

}  // namespace bench
