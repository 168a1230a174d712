#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>

#include "bench/results/device_id.h"
#include "bench/results/precision.h"

namespace bench {

/// `std::monostate` is null.
using Value = std::variant<std::monostate, bool, int64_t, double, std::string>;
using Values = std::map<std::string, Value>;

/// For --batch_size max, until attempts have found the number.
inline constexpr int64_t kLargestBatch = 0;

/// For --init, in place of a Hugging Face model's own.
inline constexpr const char* kRandomWeights = "random";

enum class Checkpointing { off, on };
inline constexpr std::array kCheckpointingNames = {"off", "on"};
inline std::string to_string(Checkpointing mode) { return kCheckpointingNames.at(static_cast<size_t>(mode)); }

/// How a decoder's matrices are stored, and their gradients and optimizer state if they train.
enum class WeightType { fp32, bf16, fp16 };
inline constexpr std::array kWeightTypeNames = {"fp32", "bf16", "fp16"};
inline std::string to_string(WeightType type) { return kWeightTypeNames.at(static_cast<size_t>(type)); }

/// What the ranks divide among them: nothing, the gradients and the optimizer's state, or the weights too.
enum class ShardMode { none, optimizer, full };
inline constexpr std::array kShardModeNames = {"none", "optimizer", "full"};
inline std::string to_string(ShardMode mode) { return kShardModeNames.at(static_cast<size_t>(mode)); }

/// One case as it was planned: what all runs share, and its model's or workload's own `parameters`.
struct Spec {
  std::string command = "train";
  std::string model = "resnet";
  std::string data = "mnist";
  std::optional<std::string> model_digest, data_digest;  // in a Result, of the user's own files
  DeviceId device;
  std::string engine = "eager";
  Precision precision = Precision::fp32;
  std::string optimizer = "sgd";
  double lr = 0.1;
  int64_t batch_size = 128;  // of one forward pass; in a plan, it may be kLargestBatch
  int64_t accumulate = 1;    // forward passes to an update
  Checkpointing checkpointing = Checkpointing::off;
  int64_t lora = 0;  // the adapters' rank; without them everything trains
  WeightType weights = WeightType::fp32;
  int64_t num_workers = 2;
  int64_t threads = 1;
  int64_t ranks = 1;
  std::string scaling = "strong";  // or weak, where batch_size is each rank's
  bool independent = false;
  ShardMode shard = ShardMode::none;
  WeightType exchange = WeightType::fp32;  // in which ranks sum gradients
  std::optional<int64_t> epochs;           // none: as many as `steps` or `time` take
  int64_t t_max = 10;
  std::optional<int64_t> steps;
  std::optional<double> time;
  std::optional<int64_t> limit;
  int64_t warmup = 0;
  int64_t seed = 0;
  bool shuffle = true;
  std::optional<std::string> init;  // the file's name without its folder, or kRandomWeights

  std::optional<double> target_accuracy;
  std::optional<std::string> suite;  // its version
  std::string label;
  Values parameters;

  bool operator==(const Spec&) const = default;
  bool tuned() const { return engine == "tuned"; }
  bool checkpoints() const { return checkpointing == Checkpointing::on; }
  bool shards() const { return shard != ShardMode::none; }
  /// `Type` is one of Value's.
  template <class Type>
  std::optional<Type> parameter(const std::string& name) const {
    const auto found = parameters.find(name);
    const Type* value = found != parameters.end() ? std::get_if<Type>(&found->second) : nullptr;
    return value != nullptr ? std::optional(*value) : std::nullopt;
  }
  /// The samples in a forward pass, over all ranks.
  int64_t global_batch() const { return scaling == "weak" ? batch_size * ranks : batch_size; }
  int64_t step_samples() const { return global_batch() * accumulate; }
};

}  // namespace bench
