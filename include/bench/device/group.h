#pragma once

#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bench/base/collective.h"
#include "bench/base/error.h"
#include "bench/base/shard.h"

namespace bench {

/// A rank kept the others waiting past the time-out. The group cannot be used again.
class RankLost : public Error {
 public:
  explicit RankLost(const std::string& message) : Error(message, Exit::failed) {}
};

/// A collective on the host's memory. `whole` has a part of one size for each rank, unless it is all-reduced.
struct Transfer {
  Collective collective;
  void* whole;
  void* part;  // where a reduce-scatter leaves this rank's sums; the others work in place
  int64_t values;
  int64_t value_bytes;  // what is summed is float32 or bf16
};

/// The ranks of a job. All of them make the same calls in the same order, and any call that waits may throw
/// RankLost. The defaults are a group of one.
class Group {
 public:
  virtual ~Group() = default;

  virtual Shard shard() const { return {}; }
  /// Among the ranks on this machine.
  virtual Shard local() const { return {}; }
  bool leads() const { return shard().rank == 0; }

  virtual void sum(std::span<double> /*values*/) {}
  /// Everyone's text, by rank.
  virtual std::vector<std::string> gather(const std::string& mine) { return {mine}; }
  bool any(bool mine) {
    double count = mine ? 1 : 0;
    sum({&count, 1});
    return count > 0;
  }

  /// It goes on while the caller computes. Its memory must be left alone until it has ended.
  virtual void start(const Transfer& transfer) {
    if (transfer.collective == Collective::reduce_scatter)
      std::memcpy(transfer.part, transfer.whole, transfer.values * transfer.value_bytes);
  }
  virtual void finish() {}
  /// Moves those along, and tells ranks that wait for this one that it is at work. Never waits. True if all
  /// have ended.
  virtual bool attend() { return true; }

  /// Until reunite(), the group is only the ranks that gave the same `part`, which is not negative.
  virtual void divide(int64_t /*part*/) {}
  virtual void reunite() {}

  /// Infinite while there is nothing to do.
  virtual void set_timeout(double /*seconds*/) {}
};

}  // namespace bench
