#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace bench {

enum class Collective { all_reduce, reduce_scatter, all_gather };
inline constexpr std::array kCollectiveNames = {"all-reduce", "reduce-scatter", "all-gather"};
inline std::string to_string(Collective kind) { return kCollectiveNames.at(static_cast<size_t>(kind)); }

/// The bytes that cross each rank's link for a whole buffer of that size, as nccl-tests counts them.
inline double bus_bytes(Collective kind, double bytes, int64_t ranks) {
  const auto count = static_cast<double>(ranks);
  return (kind == Collective::all_reduce ? 2 : 1) * bytes * (count - 1) / count;
}

/// A rank's totals for one kind of collective.
struct Traffic {
  Collective collective = Collective::all_reduce;
  int64_t calls = 0;
  int64_t bytes = 0;  // of the whole buffers
  double wait_s = 0;  // for which nothing was computed
  double busy_s = 0;  // for which one was under way
  std::optional<double> bus_bytes_per_s;
};

/// One for each kind, in their order.
inline std::vector<Traffic> no_traffic() {
  return {{Collective::all_reduce}, {Collective::reduce_scatter}, {Collective::all_gather}};
}

}  // namespace bench
