// The decoder on sizes alone, for peak_memory_of(). Its vectors are too small to count.
#pragma once

#include "description.h"
#include "training/memory_tape.h"

namespace bench::transformer::decoder::sized {

using Buffer = MemoryTape::Buffer;

inline double real(int64_t count) { return static_cast<double>(count); }
inline double size_of(WeightType type) { return type == WeightType::fp32 ? 4 : 2; }

inline double padded_rows(double rows) { return rounded_up(rows, rows < 64 ? 8 : 64); }

struct Matrix {
  double rows = 0, columns = 0;
  WeightType type = WeightType::fp32;  // as the network sees it
  bool trains = false;
  bool has_kept_cast = false;
  Buffer gradient;

  double values() const { return rows * columns; }
  double bytes() const { return values() * size_of(type); }
};

struct Projection {
  Matrix weight, lora_a, lora_b;  // without LoRA, those two are empty
  bool biased;
  bool joins_next = false;  // in one allocation
};

/// Allocates them as build_network() and Shards do.
class Weights {
 public:
  Weights(MemoryTape& tape, const Description& d, const Spec& spec);
  Weights(const Weights&) = delete;

  /// What the Trainer does to them. Returns what the optimizer updates.
  std::vector<Matrix> begin_training();
  void cast_ahead();
  void zero_grad();
  /// As Sharding's, of a block's buckets or else of those outside the blocks.
  void scatter(std::optional<int64_t> block);
  void end_backward();

  Matrix words, positions, head;
  std::vector<std::vector<Projection>> blocks;  // each in the order of linear_layers()
  std::vector<Matrix*> trained;

 private:
  struct Bucket {
    std::optional<int64_t> block;
    std::vector<Matrix*> members;
    Matrix piece;
  };

  void divide(const std::vector<Matrix*>& matrices, std::optional<int64_t> block, bool adapters);

  MemoryTape& tape_;
  const Spec& spec_;
  std::vector<Buffer> whole_adapters_;
  std::vector<Bucket> buckets_;  // that train
  Buffer scattered_, sums_;
  bool adds_ = false;
};

struct PassOptions {
  int64_t capability;
  double samples, length;
  WeightType type;  // of the products
  bool probes = false;
  bool tuned = false, checkpoints = false, keeps_casts = false, tries_kernels = false;
};

/// One batch's forward and backward pass.
void record_pass(MemoryTape& tape, Weights& weights, const Description& d, const PassOptions& options);

}  // namespace bench::transformer::decoder::sized
