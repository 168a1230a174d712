#include "bench/results/hardware.h"

#include <algorithm>
#include <cmath>

namespace bench {

// A lane makes 2.5 billion transfers a second in generation 1, 5 in 2 and 8 in 3, and twice as many in each
// later one. The first two send 10 bits for 8, and the others about 130 for 128.
double PcieLink::bytes_per_s() const {
  const auto number = static_cast<double>(generation);
  const double lane_bits = generation < 3 ? 2e9 * number : 8e9 * 128 / 130 * std::exp2(number - 3);
  return lane_bits / 8 * static_cast<double>(width);
}

double AllReduce::best_bus_bytes_per_s() const {
  const auto count = static_cast<double>(ranks);
  double best = bytes_per_s * 2 * (count - 1) / count;
  for (const BusRate& rate : by_size) best = std::max(best, rate.bytes_per_s);
  return best;
}

}  // namespace bench
