// What `bench health` asks of a machine, what it reads, and what it concludes.
#pragma once

#include "bench/results/hardware.h"

namespace bench {

/// Results that should have been the same, bit for bit.
struct BitCheck {
  int64_t compared = 0;
  int64_t differed = 0;
  int64_t flipped_bits = 0;  // in the first that differed
};

struct Throttling {
  std::string reason;
  double share = 0;  // of the readings under load
};

/// One worker's part: a GPU, or all cores of the CPU.
struct StressTask {
  DeviceId device;
  std::optional<DeviceId> peer;  // another GPU, to copy to
  Precision precision = Precision::none;
  int64_t side = 0;         // of the matrices
  int64_t block_bytes = 0;  // of a copy, and of a piece of the pattern test
  double seconds = 0;
};

/// What one GPU or core did under load.
struct DeviceStress {
  std::string device;  // cuda:N, or core N
  std::string kind;    // devices of one kind should be as fast as each other
  Precision precision = Precision::none;
  BitCheck products;
  Reading product_error;  // of the first, which the others are compared with
  Reading start_flops_per_s;
  Reading hot_flops_per_s;
  Reading best_flops_per_s;  // that a tenth of the whole run reached
  BitCheck patterns;
  int64_t tested_bytes = 0;
  int64_t offered_bytes = 0;  // what it would have tested, given the time
  // The rest is a GPU's.
  BitCheck copies;
  Reading host_bytes_per_s;
  Reading memory_bytes_per_s;       // read plus written
  std::optional<std::string> peer;  // once it has come to that, which is last
  BitCheck peer_copies;
  Reading peer_bytes_per_s;
  std::optional<PcieLink> loaded_link;  // an idle link slows down
  GpuCondition condition;
  std::optional<std::vector<Throttling>> throttling;
  Reading temperature_c;
  std::optional<int64_t> processes;
};

/// What the cores shared. The shares are of their time.
struct HostStress {
  int64_t cpus = 0;
  Reading quota_cores;
  double stolen_share = 0;
  double others_share = 0;
  double throttled_share = 0;
  std::optional<MemoryErrors> errors;
};

/// The answer to a StressTask, as far as it got.
struct Stress {
  Machine machine;
  std::vector<DeviceStress> devices;
  std::optional<HostStress> host;
  std::optional<std::string> failure;
};

/// From the best to the worst.
enum class Outcome { passed, unread, doubtful, failed };

struct HealthCheck {
  std::string device;  // empty for the whole machine
  std::string name;
  Outcome outcome = Outcome::passed;
  std::string figure;
  std::string expected;
  std::string advice;  // empty if it passed
};

inline constexpr int64_t kHealthSchema = 1;

struct HealthReport {
  int64_t health_schema = kHealthSchema;
  Tool tool;
  std::string date;
  std::string label;
  double seconds = 0;
  bool interrupted = false;
  Machine machine;
  std::vector<HealthCheck> checks;
  std::vector<DeviceStress> devices;
  std::optional<HostStress> host;
  std::optional<AllReduce> all_reduce;

  /// The checks that ended so, each named once.
  std::vector<std::string> names_of(Outcome outcome) const;
};

}  // namespace bench
