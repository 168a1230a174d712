// What `bench plan` works out. Nothing in it was run.
#pragma once

#include "bench/results/result.h"

namespace bench {

struct Estimate {
  double low = 0;
  double high = 0;
};

/// One recipe on one count of GPUs.
struct Plan {
  int64_t gpus = 1;
  int64_t lora = 0;
  Checkpointing checkpointing = Checkpointing::off;
  ShardMode shard = ShardMode::none;
  int64_t batch_size = 0;    // the one that was given, or else the largest; the least, where none fits
  int64_t memory_bytes = 0;  // a GPU's peak at that size
  bool fits = false;
  WeightType weights = WeightType::fp32;
  MemoryAccount memory;
  // Each is the geometric middle of its range.
  Reading tokens_per_s;
  Reading hours;
  Reading cost;
  std::optional<Estimate> tokens_per_s_range;
  std::optional<Estimate> hours_range;
  std::optional<Estimate> cost_range;
  std::string command;  // that measures it
};

struct PlanReport {
  std::string model;
  int64_t parameters = 0;
  int64_t seq_len = 0;
  std::string engine;
  Precision precision = Precision::none;
  std::string gpu;
  bool on_cpu = false;  // its "GPUs" are ranks, which share the memory
  int64_t gpu_memory_bytes = 0;
  bool batch_given = false;
  Reading tokens;
  Reading price;  // of one GPU for an hour
  std::optional<std::string> currency;
  bool estimate = true;
  std::string basis;                // of the times
  std::optional<int64_t> cheapest;  // of the plans that fit, by its place
  std::vector<Plan> plans;
  std::vector<Note> notes;

  /// The cheapest, or else the leanest.
  const Plan& shown() const;
};

/// The place of the plan that fits, passes the test, and takes the fewest GPU-hours; without times, the
/// first.
std::optional<int64_t> cheapest_of(const std::vector<Plan>& plans, bool (*wanted)(const Plan&));

}  // namespace bench
