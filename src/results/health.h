// What `bench health` and `bench accept` ask of a machine, what they read, and what they conclude.
#pragma once

#include <algorithm>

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
  std::vector<DeviceId> others;  // the GPUs that are checked with it
  Reading nvlink_bytes_per_s;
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
  std::vector<GpuPath> paths;  // to the others
  Reading nvlink_bytes_per_s;  // what each of its NVLinks is rated at, one way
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

struct DiskTask {
  std::string folder;
  int64_t most_bytes = 0;
  double seconds = 0;  // for each kind of access
};

/// What a folder's disk did, as far as it got.
struct Disk {
  int64_t free_bytes = 0;
  std::optional<int64_t> shared_memory_bytes;  // the size of /dev/shm
  int64_t tested_bytes = 0;
  Reading write_bytes_per_s;  // with fsync
  bool cold = false;          // the cache let go of what was then read
  Reading read_bytes_per_s;
  int64_t readers = 0;  // threads, of the small files and of the decoding
  int64_t file_bytes = 0;
  Reading files_per_s;
  Reading decoded_per_s;                // JPEGs of that size, each with a random crop
  Reading wanted_per_s;                 // the images that ResNet-50 trains on, on all the GPUs
  std::optional<std::string> failure;   // of the disk
  std::optional<std::string> obstacle;  // anything else that ended the test, such as a quota

  /// The images a second that both the disk and the cores keep up with.
  Reading fed_per_s() const { return cold ? std::min(files_per_s, decoded_per_s) : std::nullopt; }
};

/// One of the machines of a launched job.
struct JobMachine {
  int64_t first_rank = 0;
  int64_t ranks = 0;
  std::string hardware;
  double flops_per_s = 0;    // of its slowest rank
  Reading port_bytes_per_s;  // as its network ports are rated
  Reading pair_bytes_per_s;  // the bus bandwidth with the better of its two neighbours
  std::string host;          // for the terminal; it is never saved
};

struct JobSurvey {
  Machine machine;  // rank 0's
  std::vector<JobMachine> machines;
  AllReduce all_reduce;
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
  // The rest is from `bench accept`.
  std::optional<Disk> disk;
  std::vector<JobMachine> machines;
  bool rehearsal = false;

  /// The checks that ended so, each named once.
  std::vector<std::string> names_of(Outcome outcome) const;
  /// False for a job whose links could only be measured.
  bool judged_its_subject() const;
  bool fails(bool strict) const {
    return !names_of(Outcome::failed).empty() || (strict && !names_of(Outcome::doubtful).empty());
  }
};

}  // namespace bench
